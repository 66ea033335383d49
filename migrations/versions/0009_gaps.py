"""The exchanges that were relayed and could not be recorded."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text
from sqlalchemy.dialects.postgresql import TEXT, TIMESTAMP

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
TIME = Text().with_variant(TIMESTAMP(timezone=True), "postgresql")

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "gaps",
        Column("source", ID, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("run", Text),
        Column("cause", Text, nullable=False),
        Column("lost", BigInteger, nullable=False),
        Column("first_at", TIME, nullable=False),
        Column("last_at", TIME, nullable=False),
    )
    op.execute("CREATE VIEW v_gaps AS SELECT run, cause, lost, first_at, last_at FROM gaps")
