"""The order in which exchanges were stored, which `tail` follows."""

from alembic import op
from sqlalchemy import BigInteger, Column

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("exchanges", Column("arrival", BigInteger))
    op.create_index("exchanges_arrival", "exchanges", ["arrival"])
