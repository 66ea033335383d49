"""Probes, replays, and what `explain` observed."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, SmallInteger, Text
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")

revision = "0005"
down_revision = "0004"

V_EXCHANGES = """
    SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
           e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
           d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
           e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
           e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
           e.classifier_version, e.probe, e.replay_of
    FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
"""
V_EVIDENCE = """
    SELECT exchange_id, position, observed_at, kind,
           CASE WHEN kind IN ('sample', 'stream', 'raw') THEN 1 ELSE 0 END AS fresh,
           applies, text, tokens, outcome, reply, reproduces, forced, probe_id
    FROM observations
"""


def upgrade() -> None:
    op.add_column("exchanges", Column("probe", Text))
    op.add_column("exchanges", Column("replay_of", ID))
    op.create_table(
        "observations",
        Column("exchange_id", ID, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("observed_at", TIME, nullable=False),
        Column("kind", Text, nullable=False),
        Column("at_us", BigInteger, nullable=False),
        Column("applies", SmallInteger, nullable=False),
        Column("text", Text, nullable=False),
        Column("cut", SmallInteger, nullable=False),
        Column("tokens", Integer),
        Column("outcome", Text),
        Column("reply", Text, nullable=False),
        Column("reproduces", SmallInteger, nullable=False),
        Column("forced", Text),
        Column("probe_id", ID),
    )
    op.execute("DROP VIEW v_exchanges")
    op.execute(f"CREATE VIEW v_exchanges AS {V_EXCHANGES}")
    op.execute(f"CREATE VIEW v_evidence AS {V_EVIDENCE}")
