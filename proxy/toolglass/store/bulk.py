"""Statements for the recorder's hot path. They go straight to the driver: building a dict and an
expression for every row costs more than the insert itself.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table

_VALUES_A_QUERY = 900


def for_driver(connection: Connection, sql: str) -> str:
    """`sql` is written with `?` for its parameters."""
    return sql if connection.dialect.name == "sqlite" else sql.replace("?", "%s")


def execute_many(connection: Connection, sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        connection.exec_driver_sql(for_driver(connection, sql), list(rows))


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row has all the table's columns, in their order in `schema`."""
    names, marks = ", ".join(table.columns.keys()), ", ".join("?" * len(table.columns))
    execute_many(connection, f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)


def _execute_in(connection: Connection, sql: str, values: Collection[Any], *after: Any) -> Iterator[Any]:
    listed = list(values)
    for start in range(0, len(listed), _VALUES_A_QUERY):
        part = listed[start : start + _VALUES_A_QUERY]
        statement = for_driver(connection, sql.format(",".join("?" * len(part))))
        yield connection.exec_driver_sql(statement, (*part, *after))


def select_in(connection: Connection, sql: str, values: Collection[Any], *after: Any) -> Iterator[Any]:
    """Rows of a query whose `{}` stands for a list of any length. `after` are the parameters behind it."""
    for result in _execute_in(connection, sql, values, *after):
        yield from result.all()


def delete_in(connection: Connection, sql: str, values: Collection[Any]) -> None:
    for result in _execute_in(connection, sql, values):
        result.close()
