"""Cases with their gold and tags, scores under both rules, and the task behind a reward."""

from alembic import op
from sqlalchemy import Column, SmallInteger, Text
from sqlalchemy.dialects.postgresql import TEXT

ID = Text().with_variant(TEXT(collation="C"), "postgresql")

revision = "0003"
down_revision = "0002"

V_SCORES = """
    SELECT s.exchange_id, s.case_id, c.suite, c.tool, s.expects_call, s.correct, s.failed_stage,
           s.correct_bfcl, s.failed_stage_bfcl, c.calls AS gold
    FROM scores s LEFT JOIN cases c ON c.case_key = s.case_key
"""
V_TAGS = "SELECT s.exchange_id, t.name, t.value FROM scores s JOIN case_tags t ON t.case_key = s.case_key"


def upgrade() -> None:
    op.create_table(
        "cases",
        Column("case_key", ID, primary_key=True),
        Column("suite", Text, nullable=False),
        Column("case_id", Text, nullable=False),
        Column("tool", Text),
        Column("calls", Text, nullable=False),
        Column("gold", Text, nullable=False),
    )
    op.create_table(
        "case_tags",
        Column("case_key", ID, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
    op.add_column("scores", Column("case_key", ID))
    op.add_column("scores", Column("correct_bfcl", SmallInteger))
    op.add_column("scores", Column("failed_stage_bfcl", Text))
    op.add_column("rewards", Column("task", Text))
    op.execute("DROP VIEW v_scores")
    op.execute(f"CREATE VIEW v_scores AS {V_SCORES}")
    op.execute(f"CREATE VIEW v_tags AS {V_TAGS}")
