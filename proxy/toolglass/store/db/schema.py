"""The tables, as the newest migration leaves them. They are private: users get the `v_` views.

A test compares this module with a migrated database on both engines. Truth values are 0 and 1 everywhere,
so that the same SQL sums them on SQLite and on PostgreSQL.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

ID = Text().with_variant(TEXT(collation="C"), "postgresql")  # sorts as Python and SQLite sort it
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")

metadata = MetaData()


def _partial_index(name: str, *more: str) -> Index:
    labelled = text(f"{name} IS NOT NULL")
    return Index(f"exchanges_{name}", name, *more, sqlite_where=labelled, postgresql_where=labelled)


exchanges = Table(
    "exchanges",  # narrow, since reports scan it; whatever is long is in `details`
    metadata,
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
    # The verdict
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
    # Its place in an episode
    Column("episode_id", ID),
    Column("turn", Integer),
    Column("attempt", Integer),
    Column("parent_id", ID),
    Column("linked_by", Text),
    Column("ambiguous", SmallInteger),
    Column("retried", SmallInteger, nullable=False),
    Column("arrival", BigInteger),  # counts up as rows are stored
    Column("probe", Text),
    Column("replay_of", ID),
    # The guard's decision when it was recorded, and what it read in the history
    Column("guard", Text),
    Column("guard_score", Double),
    Column("history_turns", Integer),
    Column("history_repeats", Double),
    Column("history_tool_errors", Integer),
    Column("profile", BigInteger),  # see `write.fingerprint`
    Column("plugins", Text),
    Column("said_from", Text),
    Column("basis", Text, nullable=False, server_default="wire"),
    Column("via", Text),
    Column("repaired", SmallInteger, nullable=False, server_default="0"),
    Column("avoids", Text),
    Column("harness", Text),
    Column("session", Text),
    Column("purpose", Text),
    Column("client", Text),
    Column("masked", SmallInteger, nullable=False, server_default="0"),
    Column("accepted", SmallInteger, nullable=False, server_default="0"),  # its invalid calls ran anyway
    Column("cached_tokens", Integer),
    Column("reread_tokens", Integer),
    Column("prefill_ms", Double),
    Column("reread_for", Text),
    Column("model_digest", Text),
    Column("template_hash", Text),
    Column("toolset", ID),
    Column("replica", Text),
    Column("seed", Integer),
    Index("exchanges_arrival", "arrival"),
    Index("exchanges_started_at", "started_at"),
    Index("exchanges_episode_id", "episode_id", "profile", "retried", "repaired", "accepted", "id"),
    _partial_index("run", "started_at"),
    _partial_index("replay_of"),
    _partial_index("cause", "started_at"),
)
E = exchanges.c

details = Table(
    "details",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("started_us", BigInteger, nullable=False),
    Column("method", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("wire", Text, nullable=False),  # JSON: the rest of `Exchange`, bodies aside
    Column("request_body", LargeBinary),  # references into `segments`
    Column("response_body", LargeBinary),
    Column("reason", Text),
    Column("fix", Text),
    Column("last_message", Text),
    Column("content", Text),
    Column("error", Text),
    Column("link_keys", Text),
    Column("sent_request_body", LargeBinary),
    Column("delivered_response_body", LargeBinary),
    Column("guard_reason", Text),
    Column("said", Text),
    Column("turn_digest", Text),  # JSON: see `episodes.digest`
    Column("first_message", Text),
)

calls = Table(
    "calls",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("arguments", Text),
    Column("unparsed", Text),
    Column("source", Text, nullable=False),
    Column("dialect", Text),
    Column("valid", SmallInteger, nullable=False),
    Column("problem", Text),
    Column("fault", Text),
    Column("result", Text),
)

flags = Table(
    "flags",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("flag", Text, primary_key=True),
    Column("detail", Text, nullable=False),
    Column("blame", Text),  # where it is not the flag's usual one
)

tools = Table(
    "tools",
    metadata,
    Column("toolset", ID, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False),
    Column("parameters", Text),
    Column("tokens", Integer, nullable=False),
)

observations = Table(
    "observations",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("observed_at", TIME, nullable=False),
    # The fields of `Observation`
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

prompt_texts = Table(
    "prompt_texts",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("text", Text, nullable=False),
)

prompt_parts = Table(
    "prompt_parts",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),  # the observation's
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("hash", LargeBinary, nullable=False),
    Index("prompt_parts_hash", "hash"),
    sqlite_with_rowid=False,
)

links = Table(
    "links",
    metadata,
    Column("link_key", BigInteger, primary_key=True, autoincrement=False),
    Column("started_us", BigInteger, primary_key=True, autoincrement=False),
    Column("exchange_id", ID, primary_key=True),
    sqlite_with_rowid=False,
)

segments = Table(
    "segments",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("codec", SmallInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

scores = Table(
    "scores",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("case_id", Text, nullable=False),
    Column("expects_call", SmallInteger, nullable=False),
    Column("correct", SmallInteger),
    Column("failed_stage", Text),
    Column("case_key", ID),
    Column("correct_bfcl", SmallInteger),
    Column("failed_stage_bfcl", Text),
    Column("tool_stages", Text),  # JSON: see `scoring.turn.stages_by_tool`
)

cases = Table(
    "cases",
    metadata,
    Column("case_key", ID, primary_key=True),
    Column("suite", Text, nullable=False),
    Column("case_id", Text, nullable=False),
    Column("tool", Text),
    Column("calls", Text, nullable=False),  # JSON, for people
    Column("gold", Text, nullable=False),  # JSON: the whole `Gold`
)

case_tags = Table(
    "case_tags",
    metadata,
    Column("case_key", ID, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

rewards = Table(
    "rewards",
    metadata,
    Column("episode_id", ID, primary_key=True),
    Column("reward", Double, nullable=False),
    Column("task", Text),
)

saved_rates = Table(
    "saved_rates",
    metadata,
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

task_results = Table(
    "task_results",
    metadata,
    Column("episode_id", ID, primary_key=True),
    Column("case_key", ID, nullable=False),
    Column("ending", Text, nullable=False),
    Column("correct", SmallInteger, nullable=False),
    Column("grounded", SmallInteger),
    Column("violated", SmallInteger),
    Column("failed_stage", Text),
    Column("answer", Text),
    Column("expected", Text),
    Column("injected_errors", Integer, nullable=False, server_default="0"),
    Column("note", Text),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("snapshot_key", ID, primary_key=True),
    Column("started_at", TIME, nullable=False),
    Column("run", Text, nullable=False),
    Column("suite", Text),
    Column("suite_hash", Text),
    Column("upstream", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("channel_config", Text, nullable=False),
    Column("sampling", Text),
    Column("stack", Text),
    Column("stack_version", Text),
    Column("toolglass_version", Text, nullable=False),
    *(Column(name, Text) for name in ("model_digest", "quantisation", "template_hash", "sampling_defaults")),
)

reviews = Table(
    "reviews",
    metadata,
    Column("exchange_id", ID, primary_key=True),
    Column("correct", SmallInteger, nullable=False),
    Column("reviewed_at", TIME, nullable=False),
)

imports = Table(
    "imports",
    metadata,
    Column("import_key", LargeBinary, primary_key=True),
    Column("exchange_id", ID, nullable=False, index=True),
)

gaps = Table(
    "gaps",
    metadata,
    Column("source", ID, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("run", Text),
    Column("cause", Text, nullable=False),
    Column("lost", BigInteger, nullable=False),
    Column("first_at", TIME, nullable=False),
    Column("last_at", TIME, nullable=False),
)

incidents = Table(
    "incidents",
    metadata,
    # The fields of `Incident`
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
    Column("clients", Text, nullable=False),  # JSON
    Column("example_id", ID, nullable=False),
    Column("has_no_traffic", SmallInteger, nullable=False),
    Column("course", Text, nullable=False),  # JSON: see `incidents.watcher`
    Column("last_us", BigInteger, nullable=False),
    Column("told", SmallInteger, nullable=False),  # 1 once the webhook has its start, and 2 with its end
    Column("tell_after_us", BigInteger, nullable=False),
)

watches = Table(
    "watches",  # what the search for incidents keeps; it can be made again from `exchanges`
    metadata,
    Column("name", ID, primary_key=True),
    Column("state", Text, nullable=False),
)

revisions = Table(
    "revisions",  # the latest changes to stored verdicts
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("exchange_id", ID, nullable=False),
    Column("is_new_cause", SmallInteger, nullable=False),
)
