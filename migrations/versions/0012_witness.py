"""The model's raw output, where it came from, and what each verdict rests on."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0012"
down_revision = "0011"

V_EXCHANGES = """
    SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
           e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
           d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
           e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
           e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
           e.classifier_version, e.probe, e.replay_of, e.plugins, d.said, e.said_from, e.basis
    FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
"""


def upgrade() -> None:
    op.add_column("exchanges", Column("said_from", Text))
    op.add_column("exchanges", Column("basis", Text, nullable=False, server_default="wire"))
    op.add_column("details", Column("said", Text))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW v_exchanges")
        op.execute(f"CREATE VIEW v_exchanges AS {V_EXCHANGES}")
    else:  # which keeps its grants, and the views that users have built on it
        op.execute(f"CREATE OR REPLACE VIEW v_exchanges AS {V_EXCHANGES}")
