"""The plug-ins that took part in each verdict, and a code for what is wrong with each call."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0011"
down_revision = "0010"

VIEWS = {
    "v_exchanges": """
        SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
               e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
               d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
               e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
               e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
               e.classifier_version, e.probe, e.replay_of, e.plugins
        FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
    """,
    "v_calls": """
        SELECT exchange_id, position, name, arguments, unparsed, source, dialect, valid, problem, fault
        FROM calls
    """,
}
# Earlier releases stored only a sentence. Where privacy took that too, the fault stays unknown.
FAULTS = """
    UPDATE calls SET fault = CASE
        WHEN problem LIKE 'no tool named %' THEN 'unknown_tool'
        WHEN arguments IS NULL OR name = '' THEN 'malformed_call'
        ELSE 'invalid_arguments' END
    WHERE valid = 0 AND problem IS NOT NULL
"""


def upgrade() -> None:
    op.add_column("exchanges", Column("plugins", Text))
    op.add_column("calls", Column("fault", Text))
    op.execute(FAULTS)
    for name, query in VIEWS.items():
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:  # which keeps its grants, and the views that users have built on it
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
