"""Results of executable tasks, and a snapshot of what each run was made with."""

from alembic import op
from sqlalchemy import Column, SmallInteger, Text
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")

revision = "0006"
down_revision = "0005"

VIEWS = {
    "v_tasks": """
        SELECT t.episode_id, c.suite, c.case_id, t.ending, t.correct, t.grounded, t.violated,
               t.failed_stage, t.answer
        FROM task_results t JOIN cases c ON c.case_key = t.case_key
    """,
    "v_tags": """
        SELECT s.exchange_id, t.name, t.value FROM scores s JOIN case_tags t ON t.case_key = s.case_key
        UNION ALL
        SELECT e.id, t.name, t.value
        FROM task_results r
        JOIN exchanges e ON e.episode_id = r.episode_id
        JOIN case_tags t ON t.case_key = r.case_key
    """,
    "v_runs": """
        SELECT run, started_at, suite, suite_hash, upstream, model, channel, channel_config, sampling, stack,
               stack_version, toolglass_version
        FROM snapshots
    """,
}


def upgrade() -> None:
    op.create_table(
        "task_results",
        Column("episode_id", ID, primary_key=True),
        Column("case_key", ID, nullable=False),
        Column("ending", Text, nullable=False),
        Column("correct", SmallInteger, nullable=False),
        Column("grounded", SmallInteger),
        Column("violated", SmallInteger),
        Column("failed_stage", Text),
        Column("answer", Text),
    )
    op.create_table(
        "snapshots",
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
    )
    op.execute("DROP VIEW v_tags")
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
