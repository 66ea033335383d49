"""Finds a run, and an exchange's replays, without a scan. Traffic with no such label pays nothing for it."""

from alembic import op
from sqlalchemy import text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for name, columns in (("run", ["run", "started_at"]), ("replay_of", ["replay_of"])):
        labelled = text(f"{name} IS NOT NULL")
        op.create_index(
            f"exchanges_{name}", "exchanges", columns, sqlite_where=labelled, postgresql_where=labelled
        )
