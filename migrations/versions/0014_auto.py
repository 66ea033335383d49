"""The channel that each attempt on `auto` took, and what was repaired."""

from alembic import op
from sqlalchemy import Column, SmallInteger, Text

revision = "0014"
down_revision = "0013"

V_EXCHANGES = """
    SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
           e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
           d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
           e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
           e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
           e.classifier_version, e.probe, e.replay_of, e.plugins, d.said, e.said_from, e.basis,
           e.via, e.repaired, e.avoids
    FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
"""


def upgrade() -> None:
    op.add_column("exchanges", Column("via", Text))
    op.add_column("exchanges", Column("repaired", SmallInteger, nullable=False, server_default="0"))
    op.add_column("exchanges", Column("avoids", Text))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW v_exchanges")
        op.execute(f"CREATE VIEW v_exchanges AS {V_EXCHANGES}")
    else:  # which keeps its grants, and the views that users have built on it
        op.execute(f"CREATE OR REPLACE VIEW v_exchanges AS {V_EXCHANGES}")
