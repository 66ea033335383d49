"""Rows of `v_exchanges`, for exporting and for following a live database."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import func, select

from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import exchanges
from toolglass.store.query.filters import Filters
from toolglass_adapters.wire.jsonio import JsonObject

E = exchanges.c
_BATCH = 900


def view_columns(database: Database) -> list[str]:
    with database.reading() as connection:
        return [*connection.exec_driver_sql("SELECT * FROM v_exchanges WHERE 1 = 0").keys(), "flags"]


def view_rows(database: Database, ids: Sequence[str]) -> Iterator[list[JsonObject]]:
    """In batches, in the order of `ids`, each with the names of its `flags`."""
    columns = view_columns(database)
    for start in range(0, len(ids), _BATCH):
        part = ids[start : start + _BATCH]
        with database.reading() as connection:
            found = select_in(connection, "SELECT * FROM v_exchanges WHERE id IN ({})", part)
            rows: dict[str, Any] = {row[0]: dict(zip(columns, (*row, []), strict=True)) for row in found}
            sql = "SELECT exchange_id, flag FROM flags WHERE exchange_id IN ({}) ORDER BY flag"
            for exchange_id, flag in select_in(connection, sql, part):
                rows[exchange_id]["flags"].append(flag)
        yield [rows[exchange_id] for exchange_id in part if exchange_id in rows]


class Follower:
    """Goes by the order of storing. A slow exchange is stored long after ones that started later."""

    def __init__(self, database: Database, filters: Filters) -> None:
        self._database, self._where, self._seen = database, filters.condition(), 0

    def latest(self, count: int) -> list[str]:
        with self._database.reading() as connection:
            self._seen = connection.scalar(select(func.max(E.arrival))) or 0
            query = select(E.id).where(self._where).order_by(E.started_at.desc()).limit(count)
            return list(connection.scalars(query))[::-1]

    def new(self) -> list[str]:
        with self._database.reading() as connection:
            ids = connection.scalars(
                select(E.id).where(self._where, E.arrival > self._seen).order_by(E.arrival)
            )
            found = list(ids)
            self._seen = connection.scalar(select(func.max(E.arrival))) or 0
        return found
