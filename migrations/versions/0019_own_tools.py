"""Seeds, scores by tool, what a task expected and met, and the model files behind a run."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0019"
down_revision = "0018"

VIEWS = {
    "v_exchanges": """
        SELECT e.id, e.started_at, e.run, e.episode_id, e.case_id, e.turn, e.attempt, e.parent_id,
               e.linked_by, e.ambiguous, e.upstream, e.stack, e.stack_version, e.protocol, e.channel, e.model,
               d.method, d.path, e.streamed, e.status, e.outcome, e.blame, d.reason, d.fix, e.dialect,
               e.tools_offered, e.call_count, e.finish_reason, e.prompt_tokens, e.completion_tokens,
               e.first_byte_ms, e.duration_ms, d.last_message, d.content, d.error, e.unchecked, e.body_state,
               e.classifier_version, e.probe, e.replay_of, e.plugins, d.said, e.said_from, e.basis,
               e.via, e.repaired, e.avoids, e.harness, e.session, e.purpose, e.client,
               e.cached_tokens, e.reread_tokens, e.prefill_ms, e.model_digest, e.template_hash, e.toolset,
               e.replica, e.seed
        FROM exchanges e LEFT JOIN details d ON d.exchange_id = e.id
    """,
    "v_tasks": """
        SELECT t.episode_id, c.suite, c.case_id, t.ending, t.correct, t.grounded, t.violated,
               t.failed_stage, t.answer, t.expected, t.injected_errors, t.note
        FROM task_results t JOIN cases c ON c.case_key = t.case_key
    """,
    "v_runs": """
        SELECT run, started_at, suite, suite_hash, upstream, model, channel, channel_config, sampling, stack,
               stack_version, toolglass_version, model_digest, quantisation, template_hash, sampling_defaults
        FROM snapshots
    """,
}


def upgrade() -> None:
    op.add_column("exchanges", Column("seed", Integer))
    op.add_column("scores", Column("tool_stages", Text))
    op.add_column("task_results", Column("expected", Text))
    op.add_column("task_results", Column("injected_errors", Integer, nullable=False, server_default="0"))
    op.add_column("task_results", Column("note", Text))
    for name in ("model_digest", "quantisation", "template_hash", "sampling_defaults"):
        op.add_column("snapshots", Column(name, Text))
    for name, query in VIEWS.items():
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:  # which keeps its grants, and the views that users have built on it
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
