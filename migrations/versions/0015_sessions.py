"""Each exchange's harness, session, purpose and client, and each episode's first message."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0015"
down_revision = "0014"

VIEWS = {
    "v_exchanges": """
        SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
               e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
               d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
               e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
               e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
               e.classifier_version, e.probe, e.replay_of, e.plugins, d.said, e.said_from, e.basis,
               e.via, e.repaired, e.avoids, e.harness, e.session, e.purpose, e.client
        FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
    """,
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
               max(r.reward) AS reward,
               max(e.harness) AS harness, max(e.session) AS session, max(e.purpose) AS purpose,
               max(e.client) AS client,
               (SELECT d.first_message FROM exchanges f JOIN details d ON d.exchange_id = f.id
                WHERE f.episode_id = e.episode_id ORDER BY f.started_at LIMIT 1) AS first_message
        FROM exchanges e LEFT JOIN rewards r ON r.episode_id = e.episode_id
        WHERE e.episode_id IS NOT NULL
        GROUP BY e.episode_id
    """,
}


def upgrade() -> None:
    for name in ("harness", "session", "purpose", "client"):
        op.add_column("exchanges", Column(name, Text))
    op.add_column("details", Column("first_message", Text))
    for name, query in VIEWS.items():
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:  # which keeps its grants, and the views that users have built on it
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
