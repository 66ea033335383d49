"""The guard's decisions with their signals, and what people made of them."""

from alembic import op
from sqlalchemy import Column, Double, Integer, SmallInteger, Text
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")

revision = "0007"
down_revision = "0006"

V_GUARD = """
    SELECT e.id AS exchange_id, e.guard AS decision, e.guard_score AS score, d.guard_reason AS reason,
           e.history_turns AS turns, e.history_repeats AS repeats, e.history_tool_errors AS tool_errors,
           r.correct, r.reviewed_at
    FROM exchanges e
    JOIN details d ON d.exchange_id = e.id
    LEFT JOIN reviews r ON r.exchange_id = e.id
    WHERE e.guard IS NOT NULL
"""


def upgrade() -> None:
    op.add_column("exchanges", Column("guard", Text))
    op.add_column("exchanges", Column("guard_score", Double))
    op.add_column("exchanges", Column("history_turns", Integer))
    op.add_column("exchanges", Column("history_repeats", Double))
    op.add_column("exchanges", Column("history_tool_errors", Integer))
    op.add_column("details", Column("guard_reason", Text))
    op.create_table(
        "reviews",
        Column("exchange_id", ID, primary_key=True),
        Column("correct", SmallInteger, nullable=False),
        Column("reviewed_at", TIME, nullable=False),
    )
    op.execute(f"CREATE VIEW v_guard AS {V_GUARD}")
