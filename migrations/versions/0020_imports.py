"""Keys by which a record is known again in a file that has grown."""

from alembic import op
from sqlalchemy import Column, LargeBinary, Text
from sqlalchemy.dialects.postgresql import TEXT

revision = "0020"
down_revision = "0019"

ID = Text().with_variant(TEXT(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "imports",
        Column("import_key", LargeBinary, primary_key=True),
        Column("exchange_id", ID, nullable=False, index=True),
    )
