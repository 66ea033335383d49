"""Reads exchanges back out of the database, exactly as they were recorded."""

from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, select, true

from toolglass.errors import NotFoundError, ToolglassError
from toolglass.store.db.bodies import load_bodies
from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass.store.db.rows import exchange_from, observation_from
from toolglass.store.db.schema import details, exchanges, observations
from toolglass_adapters.model.exchange import BODIES, Exchange

_BATCH = 200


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
    observed = select(observations).where(observations.c.exchange_id.in_(ids))
    for row in connection.execute(observed.order_by(observations.c.position)).mappings():
        found[row["exchange_id"]].observations.append(observation_from(row))
    return [found[exchange_id] for exchange_id in ids if exchange_id in found]


def matching_ids(database: Database, condition: ColumnElement[bool] | None = None) -> list[str]:
    """In starting order."""
    query = select(exchanges.c.id).where(true() if condition is None else condition)
    with database.reading() as connection:
        return list(connection.scalars(query.order_by(exchanges.c.started_at, exchanges.c.id)))


def in_batches(database: Database, ids: Sequence[str]) -> Iterator[list[Exchange]]:
    for start in range(0, len(ids), _BATCH):
        with database.reading() as connection:
            batch = load_exchanges(connection, ids[start : start + _BATCH])
        yield batch


def resolve_id(connection: Connection, given: str) -> str:
    """A whole id, its start or its end, or `last`, which passes over probes."""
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
