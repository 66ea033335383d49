"""Replicas, incidents, and what the search for incidents keeps from one look to the next."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, SmallInteger, Text, text
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

revision = "0018"
down_revision = "0017"

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")
EXCHANGES = """
    SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
           e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
           d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
           e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
           e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
           e.classifier_version, e.probe, e.replay_of, e.plugins, d.said, e.said_from, e.basis,
           e.via, e.repaired, e.avoids, e.harness, e.session, e.purpose, e.client,
           e.cached_tokens, e.reread_tokens, e.prefill_ms, e.model_digest, e.template_hash, e.toolset,
           e.replica
    FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
"""
INCIDENTS = """
    SELECT id, cause, blame, model, upstream, replica, client, harness, started_at, ended_at,
           rate_before, episodes_before, rate_since, episodes_since, changed, stack_version, example_id
    FROM incidents
"""


def _create_tables() -> None:
    op.create_table(
        "incidents",
        Column("id", ID, primary_key=True),
        Column("cause", Text, nullable=False),
        Column("blame", Text, nullable=False),
        *(Column(name, Text) for name in ("model", "upstream", "replica", "client", "harness")),
        Column("started_at", TIME, nullable=False),
        Column("ended_at", TIME),
        Column("rate_before", Double, nullable=False),
        Column("episodes_before", Integer, nullable=False),
        Column("rate_since", Double, nullable=False),
        Column("episodes_since", Integer, nullable=False),
        Column("changed", Text),
        Column("stack_version", Text),
        Column("clients", Text, nullable=False),
        Column("example_id", ID, nullable=False),
        Column("has_no_traffic", SmallInteger, nullable=False),
        Column("course", Text, nullable=False),
        Column("last_us", BigInteger, nullable=False),
        Column("told", SmallInteger, nullable=False),
        Column("tell_after_us", BigInteger, nullable=False),
    )
    op.create_table("watches", Column("name", ID, primary_key=True), Column("state", Text, nullable=False))
    op.create_table(
        "revisions",
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("exchange_id", ID, nullable=False),
        Column("is_new_cause", SmallInteger, nullable=False),
    )


def upgrade() -> None:
    op.add_column("exchanges", Column("replica", Text))
    failed = text("cause IS NOT NULL")
    op.create_index(
        "exchanges_cause", "exchanges", ["cause", "started_at"], sqlite_where=failed, postgresql_where=failed
    )
    _create_tables()
    op.execute(f"CREATE VIEW v_incidents AS {INCIDENTS}")
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW v_exchanges")
        op.execute(f"CREATE VIEW v_exchanges AS {EXCHANGES}")
    else:  # which keeps its grants, and the views that users have built on it
        op.execute(f"CREATE OR REPLACE VIEW v_exchanges AS {EXCHANGES}")
