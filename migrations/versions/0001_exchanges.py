"""Exchanges with their bodies, verdicts and episodes, and the views over them."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Text,
)
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")

revision = "0001"
down_revision = None

VIEWS = {
    "v_exchanges": """
        SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
               e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
               d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
               e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
               e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
               e.classifier_version
        FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
    """,
    "v_turns": """
        SELECT id AS exchange_id, episode_id, started_at, run, upstream, stack, stack_version, model, channel,
               turn, attempt, outcome, is_turn, produced, usable, rightful,
               is_turn * produced * attempted AS in_call_validity,
               is_turn * usable AS hit_call_validity,
               is_turn * produced * (1 - rightful) AS in_fidelity,
               is_turn * usable AS hit_fidelity,
               CASE WHEN hidden = 1 THEN 1 ELSE produced * (1 - rightful) END AS in_fidelity_floor,
               usable * (1 - hidden) AS hit_fidelity_floor,
               is_turn * (1 - rightful) AS in_delivered,
               is_turn * delivered AS hit_delivered
        FROM (
            SELECT id, episode_id, started_at, run, upstream, stack, stack_version, model, channel, turn,
                   attempt, outcome, produced, rightful, attempted, hidden, delivered, 1 - retried AS is_turn,
                   CASE WHEN outcome IN ('valid_call', 'text_call') THEN produced ELSE 0 END AS usable
            FROM exchanges WHERE counted = 1
        ) AS counted
    """,
    "v_calls": """
        SELECT exchange_id, position, name, arguments, unparsed, source, dialect, valid, problem FROM calls
    """,
    "v_flags": "SELECT exchange_id, flag, detail FROM flags",
    "v_episodes": """
        SELECT e.episode_id AS id, max(e.episode_name) AS name, max(e.run) AS run,
               min(e.started_at) AS started_at,
               CASE WHEN min(e.model) = max(e.model) THEN max(e.model) END AS model,
               CASE WHEN min(e.channel) = max(e.channel) THEN max(e.channel) END AS channel,
               count(*) AS exchanges,
               sum(e.counted * (1 - e.retried)) AS turns,
               sum(e.counted * (1 - e.retried) * e.produced) AS produced,
               sum(CASE WHEN e.outcome IN ('valid_call', 'text_call')
                        THEN e.counted * (1 - e.retried) * e.produced ELSE 0 END) AS usable,
               coalesce(max(CASE WHEN e.linked_by NOT IN ('first', 'retry') THEN e.linked_by END), 'first')
                   AS linked_by,
               max(e.ambiguous) AS ambiguous,
               max(r.reward) AS reward
        FROM exchanges e LEFT JOIN rewards r ON r.episode_id = e.episode_id
        WHERE e.episode_id IS NOT NULL
        GROUP BY e.episode_id
    """,
    "v_scores": "SELECT exchange_id, case_id, expects_call, correct, failed_stage FROM scores",
    "v_rates": """
        SELECT report_id, saved_at, filters, group_key, run, stack, model, channel, rate, mean, low, high,
               pooled, hits, n, episodes, rule, method
        FROM saved_rates
    """,
}


def upgrade() -> None:
    op.create_table(
        "exchanges",
        Column("id", ID, primary_key=True),
        Column("started_at", TIME, nullable=False),
        Column("run", Text),
        Column("episode_name", Text),
        Column("case_id", Text),
        Column("upstream", Text),
        Column("channel", Text, nullable=False),
        Column("status", Integer),
        Column("first_byte_ms", Double),
        Column("duration_ms", Double),
        Column("body_state", Text, nullable=False),
        Column("classifier_version", SmallInteger, nullable=False),
        Column("protocol", Text),
        Column("stack", Text),
        Column("stack_version", Text),
        Column("model", Text),
        Column("streamed", SmallInteger, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("cause", Text),
        Column("blame", Text),
        Column("dialect", Text),
        Column("tools_offered", Integer, nullable=False),
        Column("call_count", Integer, nullable=False),
        Column("finish_reason", Text),
        Column("prompt_tokens", Integer),
        Column("completion_tokens", Integer),
        Column("unchecked", Text),
        Column("counted", SmallInteger, nullable=False),
        Column("produced", SmallInteger, nullable=False),
        Column("rightful", SmallInteger, nullable=False),
        Column("attempted", SmallInteger, nullable=False),
        Column("hidden", SmallInteger, nullable=False),
        Column("delivered", SmallInteger, nullable=False),
        Column("episode_id", ID),
        Column("turn", Integer),
        Column("attempt", Integer),
        Column("parent_id", ID),
        Column("linked_by", Text),
        Column("ambiguous", SmallInteger),
        Column("retried", SmallInteger, nullable=False),
        Index("exchanges_started_at", "started_at"),
        Index("exchanges_episode_id", "episode_id"),
    )
    op.create_table(
        "details",
        Column("exchange_id", ID, primary_key=True),
        Column("started_us", BigInteger, nullable=False),
        Column("method", Text, nullable=False),
        Column("path", Text, nullable=False),
        Column("wire", Text, nullable=False),
        Column("request_body", LargeBinary),
        Column("response_body", LargeBinary),
        Column("reason", Text),
        Column("fix", Text),
        Column("last_message", Text),
        Column("content", Text),
        Column("error", Text),
        Column("link_keys", Text),
    )
    op.create_table(
        "calls",
        Column("exchange_id", ID, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("name", Text, nullable=False),
        Column("arguments", Text),
        Column("unparsed", Text),
        Column("source", Text, nullable=False),
        Column("dialect", Text),
        Column("valid", SmallInteger, nullable=False),
        Column("problem", Text),
    )
    op.create_table(
        "flags",
        Column("exchange_id", ID, primary_key=True),
        Column("flag", Text, primary_key=True),
        Column("detail", Text, nullable=False),
    )
    op.create_table(
        "links",
        Column("link_key", BigInteger, primary_key=True, autoincrement=False),
        Column("started_us", BigInteger, primary_key=True, autoincrement=False),
        Column("exchange_id", ID, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "segments",
        Column("hash", LargeBinary, primary_key=True),
        Column("codec", SmallInteger, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "scores",
        Column("exchange_id", ID, primary_key=True),
        Column("case_id", Text, nullable=False),
        Column("expects_call", SmallInteger, nullable=False),
        Column("correct", SmallInteger),
        Column("failed_stage", Text),
    )
    op.create_table(
        "rewards",
        Column("episode_id", ID, primary_key=True),
        Column("reward", Double, nullable=False),
    )
    op.create_table(
        "saved_rates",
        Column("report_id", ID, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("saved_at", TIME, nullable=False),
        Column("filters", Text, nullable=False),
        Column("group_key", Text, nullable=False),
        Column("run", Text),
        Column("stack", Text),
        Column("model", Text),
        Column("channel", Text),
        Column("rate", Text, nullable=False),
        Column("mean", Double),
        Column("low", Double),
        Column("high", Double),
        Column("pooled", Double),
        Column("hits", Integer, nullable=False),
        Column("n", Integer, nullable=False),
        Column("episodes", Integer, nullable=False),
        Column("rule", Text, nullable=False),
        Column("method", Text, nullable=False),
    )
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
