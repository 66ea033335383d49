"""Statements for the recorder's hot path. They go straight to the driver: building a dict and an
expression for every row costs more than the insert itself.
"""

from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Any

from sqlalchemy import Connection, Table

from toolglass.util.batches import batched


def for_driver(connection: Connection, sql: str) -> str:
    """A statement that has `?` for its parameters, as the driver wants it."""
    return sql if connection.dialect.name == "sqlite" else sql.replace("?", "%s")


def execute_many(connection: Connection, sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        with closing(connection.connection.cursor()) as cursor:
            cursor.executemany(for_driver(connection, sql), rows)


def _insert_into_sqlite(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Columns that are null in every row are left out, since the driver is slow to bind a null."""
    columns = zip(table.columns.keys(), zip(*rows, strict=True), strict=True)
    given = {
        name: values for name, values in columns if values[0] is not None or values.count(None) < len(rows)
    }
    sql = f"INSERT INTO {table.name} ({', '.join(given)}) VALUES ({', '.join('?' * len(given))})"
    execute_many(connection, sql, list(zip(*given.values(), strict=True)))


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row has all the table's columns, in their order in `schema`."""
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        _insert_into_sqlite(connection, table, rows)
        return
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({', '.join(table.columns.keys())}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def select_in(connection: Connection, sql: str, values: Collection[Any], *after: Any) -> list[Any]:
    """Rows of a query whose `{}` stands for a list of any length. `after` are the parameters behind it."""
    rows: list[Any] = []
    with closing(connection.connection.cursor()) as cursor:
        for part in batched(values):
            cursor.execute(for_driver(connection, sql.format(",".join("?" * len(part)))), (*part, *after))
            rows += cursor.fetchall() if cursor.description else []
    return rows


def delete_in(connection: Connection, sql: str, values: Collection[Any]) -> None:
    select_in(connection, sql, values)
