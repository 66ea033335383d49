"""What became of each call, and the digest by which a turn is compared with the next."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0013"
down_revision = "0012"

V_CALLS = """
    SELECT exchange_id, position, name, arguments, unparsed, source, dialect, valid, problem, fault, result
    FROM calls
"""


def upgrade() -> None:
    op.add_column("details", Column("turn_digest", Text))
    op.add_column("calls", Column("result", Text))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW v_calls")
        op.execute(f"CREATE VIEW v_calls AS {V_CALLS}")
    else:  # which keeps its grants, and the views that users have built on it
        op.execute(f"CREATE OR REPLACE VIEW v_calls AS {V_CALLS}")
