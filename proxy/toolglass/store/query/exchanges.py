"""Reads exchanges back: exactly as they were recorded, or as rows of `v_exchanges`."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from toolglass.analysis.filters import Filters
from toolglass.errors import NotFoundError, ToolglassError
from toolglass.store.db.bodies import body_sizes, load_bodies
from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass.store.db.observations import load_observations, prompt_part_sizes
from toolglass.store.db.rows import exchange_from
from toolglass.store.db.schema import E, details, exchanges, observations
from toolglass.store.query.filters import passing
from toolglass.util.batches import batched
from toolglass_adapters.model.exchange import BODIES, Exchange
from toolglass_adapters.wire.jsonio import JsonObject

_BATCH, _BATCH_BYTES = 200, 8 * 2**20


def load_exchanges(connection: Connection, ids: Sequence[str]) -> list[Exchange]:
    columns = [details.c[name] for name in ("exchange_id", "started_us", "wire", *BODIES)]
    rows = connection.execute(select(*columns).where(details.c.exchange_id.in_(ids))).mappings().all()
    bodies = iter(load_bodies(connection, [row[name] for row in rows for name in BODIES if row[name]]))
    found = {
        row["exchange_id"]: exchange_from(
            row["exchange_id"], row["started_us"], row["wire"], {n: next(bodies) for n in BODIES if row[n]}
        )
        for row in rows
    }
    for exchange_id, observed in load_observations(connection, ids).items():
        found[exchange_id].observations = observed
    return [found[exchange_id] for exchange_id in ids if exchange_id in found]


def matching_ids(
    database: Database, filters: Filters, body_states: Collection[str] = (), *, only_counted: bool = False
) -> list[str]:
    """The ids of the matching exchanges, in starting order."""
    query = select(E.id).where(passing(filters))
    if body_states:
        query = query.where(E.body_state.in_(body_states))
    if only_counted:
        query = query.where(E.counted == 1)
    with database.reading() as connection:
        return list(connection.scalars(query.order_by(E.started_at, E.id)))


def plugins_used(database: Database, filters: Filters) -> set[str]:
    """The names of the plug-ins that took part in the matching verdicts."""
    query = select(E.plugins).distinct().where(passing(filters), E.plugins.is_not(None))
    with database.reading() as connection:
        return {one.partition("==")[0] for listed in connection.scalars(query) for one in listed.split(",")}


def batched_by_bytes(connection: Connection, ids: Sequence[str]) -> Iterator[list[str]]:
    """The ids in batches whose bodies fit in memory together. Stored, they can be a hundredth of that."""
    for part in batched(ids, _BATCH):
        columns = (details.c[name] for name in ("exchange_id", *BODIES))
        rows = connection.execute(select(*columns).where(details.c.exchange_id.in_(part)))
        references = [(row[0], reference) for row in rows for reference in row[1:] if reference]
        observed = select(observations.c.exchange_id, func.sum(func.length(observations.c.text)))
        observed = observed.where(observations.c.exchange_id.in_(part)).group_by(observations.c.exchange_id)
        sizes = Counter({exchange_id: int(size or 0) for exchange_id, size in connection.execute(observed)})
        for (exchange_id, _), size in zip(
            references, body_sizes(connection, [one for _, one in references]), strict=True
        ):
            sizes[exchange_id] += size
        for exchange_id, _, size in prompt_part_sizes(connection, part):
            sizes[exchange_id] += size
        batch, total = list[str](), 0
        for exchange_id in part:
            if (total := total + sizes[exchange_id]) > _BATCH_BYTES and batch:
                yield batch
                batch, total = [], sizes[exchange_id]
            batch.append(exchange_id)
        yield batch


def in_batches(database: Database, ids: Sequence[str]) -> Iterator[list[Exchange]]:
    for part in batched(ids, _BATCH):
        with database.reading() as connection:
            batches = list(batched_by_bytes(connection, part))
        for batch in batches:
            with database.reading() as connection:
                exchanges = load_exchanges(connection, batch)
            yield exchanges


def resolve_id(connection: Connection, given: str) -> str:
    """The whole id, from an id, its start or its end, or `last`, which passes over probes."""
    column = exchanges.c.id
    newest = select(column).order_by(exchanges.c.started_at.desc(), column.desc())
    if exact := connection.scalar(select(column).where(column == given)):
        return str(exact)
    if given == "last":
        found = connection.scalars(newest.where(exchanges.c.probe.is_(None)).limit(1)).all()
    else:
        partly = column.startswith(given, autoescape=True) | column.endswith(given, autoescape=True)
        found = connection.scalars(select(column).where(partly).limit(2)).all()
    if not found:
        raise NotFoundError(f"no exchange has the id {given!r}")
    if len(found) > 1:
        raise ToolglassError(f"several exchanges match the id {given!r}; give more of it")
    return str(found[0])


def inexact(database: Database, ids: Sequence[str]) -> dict[str, str]:
    """The `body_state` of those whose bodies cannot be had again byte for byte."""
    sql = "SELECT id, body_state FROM exchanges WHERE id IN ({}) AND body_state != 'exact'"
    with database.reading() as connection:
        return dict(select_in(connection, sql, ids))


def view_columns(database: Database) -> list[str]:
    """Those of `v_exchanges`, with `flags` where programs that read a CSV file by position expect it."""
    with database.reading() as connection:
        columns = list(connection.exec_driver_sql("SELECT * FROM v_exchanges WHERE 1 = 0").keys())
    columns.insert(columns.index("replay_of") + 1, "flags")
    return columns


def view_rows(database: Database, ids: Sequence[str]) -> Iterator[list[JsonObject]]:
    """Rows of `v_exchanges` in batches, in the order of `ids`, each with the names of its `flags`."""
    columns = view_columns(database)
    listed = ", ".join("NULL" if name == "flags" else name for name in columns)

    for part in batched(ids):
        with database.reading() as connection:
            found = select_in(connection, f"SELECT {listed} FROM v_exchanges WHERE id IN ({{}})", part)
            rows: dict[str, Any] = {
                row[0]: dict(zip(columns, row, strict=True)) | {"flags": []} for row in found
            }
            sql = "SELECT exchange_id, flag FROM flags WHERE exchange_id IN ({}) ORDER BY flag"
            for exchange_id, flag in select_in(connection, sql, part):
                rows[exchange_id]["flags"].append(flag)
        yield [rows[exchange_id] for exchange_id in part if exchange_id in rows]


class Follower:
    """Finds the exchanges that are new since its last look.

    Goes by the order of storing. A slow exchange is stored long after ones that started later.
    """

    def __init__(self, database: Database, filters: Filters) -> None:
        self._database, self._where, self._seen = database, passing(filters), 0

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


def unpruned(connection: Connection, ids: Collection[str]) -> set[str]:
    """Those of the exchanges that are stored, and have not lost their text to retention."""
    sql = "SELECT id FROM exchanges WHERE id IN ({}) AND body_state != 'pruned'"
    return {row[0] for row in select_in(connection, sql, ids)}


def scored_rows(database: Database, ids: Sequence[str]) -> Iterator[JsonObject]:
    """Like `view_rows`, with each one's `score`: its `correct` and `failed_stage`, or None without gold."""
    sql = "SELECT exchange_id, correct, failed_stage FROM scores WHERE exchange_id IN ({})"
    for rows in view_rows(database, ids):
        with database.reading() as connection:
            found = select_in(connection, sql, [row["id"] for row in rows])
            scores = {key: {"correct": correct, "failed_stage": stage} for key, correct, stage in found}
        yield from (row | {"score": scores.get(row["id"])} for row in rows)
