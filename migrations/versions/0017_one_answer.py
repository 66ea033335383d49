"""Which turns failed, what a prompt cost to read, which model served it, and the tools that were offered."""

from alembic import op
from sqlalchemy import Column, Double, Integer, SmallInteger, Text
from sqlalchemy.dialects.postgresql import TEXT

revision = "0017"
down_revision = "0016"

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
ACCEPTED = """
    UPDATE exchanges SET accepted = 1 WHERE id IN (
        SELECT exchange_id FROM calls WHERE valid = 0
        GROUP BY exchange_id HAVING min(CASE WHEN result = 'ok' THEN 1 ELSE 0 END) = 1
    )
"""
VIEWS = {
    "v_exchanges": """
        SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
               e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
               d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
               e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
               e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
               e.classifier_version, e.probe, e.replay_of, e.plugins, d.said, e.said_from, e.basis,
               e.via, e.repaired, e.avoids, e.harness, e.session, e.purpose, e.client,
               e.cached_tokens, e.reread_tokens, e.prefill_ms, e.model_digest, e.template_hash, e.toolset
        FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
    """,
    "v_flags": "SELECT exchange_id, flag, detail, blame FROM flags",
    "v_turns": """
        SELECT id AS exchange_id, episode_id, started_at, run, upstream, stack, stack_version, model, channel,
               turn, attempt, outcome, is_turn, produced, usable, rightful,
               is_turn * produced * attempted AS in_call_validity,
               is_turn * usable AS hit_call_validity,
               is_turn * produced * (1 - rightful) AS in_fidelity,
               is_turn * usable AS hit_fidelity,
               CASE WHEN hidden = 1 THEN 1 ELSE produced * (1 - rightful) END AS in_fidelity_floor,
               usable * (1 - hidden) AS hit_fidelity_floor,
               is_turn * CASE WHEN has_failed = 1 THEN 1 ELSE has_calls END AS in_delivered,
               is_turn * (1 - has_failed) * has_calls AS hit_delivered,
               is_turn * has_failed AS failed
        FROM (
            SELECT id, episode_id, started_at, run, upstream, stack, stack_version, model, channel, turn,
                   attempt, outcome, produced, rightful, attempted, hidden, 1 - retried AS is_turn,
                   CASE WHEN outcome IN ('valid_call', 'text_call') THEN produced * (1 - masked) ELSE 0 END
                       AS usable,
                   CASE WHEN delivered = 1 OR attempted = 1 THEN 1 ELSE 0 END AS has_calls,
                   CASE WHEN cause IS NULL OR repaired = 1 THEN 0
                        WHEN cause IN ('malformed_call', 'unknown_tool', 'invalid_arguments')
                            THEN 1 - accepted
                        ELSE 1 END AS has_failed
            FROM exchanges WHERE counted = 1
        ) AS counted
    """,
}


def _add_columns() -> None:
    for name in ("masked", "accepted"):
        op.add_column("exchanges", Column(name, SmallInteger, nullable=False, server_default="0"))
    for name in ("cached_tokens", "reread_tokens"):
        op.add_column("exchanges", Column(name, Integer))
    op.add_column("exchanges", Column("prefill_ms", Double))
    for name in ("reread_for", "model_digest", "template_hash"):
        op.add_column("exchanges", Column(name, Text))
    op.add_column("exchanges", Column("toolset", ID))
    op.add_column("flags", Column("blame", Text))


def upgrade() -> None:
    _add_columns()
    op.execute(ACCEPTED)
    op.drop_index("exchanges_episode_id")
    op.create_index(
        "exchanges_episode_id",
        "exchanges",
        ["episode_id", "profile", "retried", "repaired", "accepted", "id"],
    )
    op.create_table(
        "tools",
        Column("toolset", ID, primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("name", Text, nullable=False),
        Column("parameters", Text),
        Column("tokens", Integer, nullable=False),
    )
    op.execute('CREATE VIEW v_tools AS SELECT toolset, name, parameters AS "schema", tokens FROM tools')
    for name, query in VIEWS.items():
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:  # which keeps its grants, and the views that users have built on it
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
