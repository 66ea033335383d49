"""One number for all that a report reads of an exchange, so that reports need only scan an index."""

from alembic import op
from sqlalchemy import BigInteger, Column

revision = "0010"
down_revision = "0009"

FACTS = """
    run, upstream, channel, probe, replay_of IS NULL, protocol, stack, stack_version, model, outcome, cause,
    blame, unchecked, call_count, counted, produced, rightful, attempted, hidden, delivered
"""


def upgrade() -> None:
    op.drop_index("exchanges_episode_id", "exchanges")
    op.add_column("exchanges", Column("profile", BigInteger))
    # Any numbering will do in which equal numbers mean equal facts.
    op.execute(
        f"""
        UPDATE exchanges SET profile = ranked.number
        FROM (SELECT id, dense_rank() OVER (ORDER BY {FACTS}) AS number FROM exchanges) AS ranked
        WHERE ranked.id = exchanges.id
        """
    )
    op.create_index("exchanges_episode_id", "exchanges", ["episode_id", "profile", "retried", "id"])
