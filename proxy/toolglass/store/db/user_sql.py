"""Runs a statement that the user wrote, where it can change nothing."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from toolglass.errors import ToolglassError
from toolglass.store.db.database import Database
from toolglass.util.text import one_line


def _no_attaching(action: int, *_: object) -> int:
    """SQLite's authorizer for a user's statement.

    ATTACH and VACUUM INTO can write other files, even from a read-only connection.
    """
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


@contextmanager
def run_read_only(
    database: Database, statement: str
) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Gives the column names and the rows."""
    driver = database.engine.dialect.loaded_dbapi
    with database.reading() as connection:
        raw: Any = connection.connection.driver_connection
        try:
            with closing(raw.cursor()) as cursor:
                if database.is_sqlite:
                    cursor.execute("PRAGMA query_only = ON")
                    raw.set_authorizer(_no_attaching)
                    cursor.execute(statement)
                else:
                    # A first query fixes the transaction as read-only, and a prepared statement cannot be
                    # several, so none can follow a COMMIT.
                    cursor.execute("SELECT 1")
                    cursor.execute(statement, prepare=True)
                if cursor.description is None:
                    raise ToolglassError("`sql` is read-only, and runs one statement that returns rows")
                yield [column[0] for column in cursor.description], iter(cursor)
        except driver.Error as error:
            said = one_line(str(error).partition("\nLINE ")[0])
            refused = any(sign in said for sign in ("readonly", "read-only", "not authorized"))
            raise ToolglassError(
                f"`sql` is read-only: {said}" if refused else f"SQL error: {said}"
            ) from error
