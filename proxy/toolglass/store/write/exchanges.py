"""Stores new exchanges, with their verdicts, bodies and places in episodes."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter

from sqlalchemy import Connection

from toolglass.episodes.placement import Placement
from toolglass.store.db import rows, schema, segments
from toolglass.store.db.bodies import save_segments
from toolglass.store.db.bulk import insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.migrate import known_revision
from toolglass.store.db.observations import delete_observations, insert_observations
from toolglass.store.db.rows import ExchangeRows, GuardRow
from toolglass.store.write.between_turns import compare_turns
from toolglass.store.write.fingerprint import profile_of
from toolglass.store.write.linker import Linker, placement_row
from toolglass.store.write.toolsets import save_toolsets
from toolglass_adapters.model.exchange import BODIES, Exchange

_EXCHANGE_ROW = itemgetter(*schema.exchanges.columns.keys())
_bodies_of = attrgetter(*BODIES)
_DETAILS_ROW = itemgetter(*schema.details.columns.keys())
_NO_GUARD = (None,) * len(GuardRow._fields)


def placement_values(item: ExchangeRows) -> rows.Values:
    row = placement_row(item.node.placement if item.node else None)
    return dict(zip(Placement._fields, row, strict=True))


def insert_calls_flags_and_tools(connection: Connection, batch: Sequence[ExchangeRows]) -> None:
    save_toolsets(connection, batch)
    insert_rows(connection, schema.calls, [row for item in batch for row in item.calls])
    insert_rows(connection, schema.flags, [row for item in batch for row in item.flags])


def _values(item: ExchangeRows, arrival: int, found: dict[bytes, bytes]) -> rows.Values:
    """Its columns of `exchanges` and `details`. The segments of its bodies are added to `found`."""
    exchange = item.exchange
    values = vars(item.verdict) | rows.recorded_values(exchange)
    values.update(zip(GuardRow._fields, item.guard or _NO_GUARD, strict=True))
    values.update(placement_values(item), arrival=arrival, profile=profile_of(values))
    for name, body in zip(BODIES, _bodies_of(exchange), strict=True):
        if not body:
            values[name] = None
        elif "request" in name:
            values[name] = segments.split_request(body, found)
        else:
            values[name] = segments.split_reply(body, found, exchange.started_us)
    return values


def _insert(connection: Connection, batch: Sequence[ExchangeRows]) -> None:
    linker = Linker(connection)
    linker.place([item.node for item in batch if item.node])
    for item in batch:
        item.episode_id = item.node.placement.episode_id if item.node else None
    found: dict[bytes, bytes] = {}
    last = connection.exec_driver_sql("SELECT max(arrival) FROM exchanges").scalar() or 0
    exchanges, details = [], []
    for arrival, item in enumerate(batch, last + 1):
        values = _values(item, arrival, found)
        exchanges.append(_EXCHANGE_ROW(values))
        details.append(_DETAILS_ROW(values))
    save_segments(connection, found)
    insert_rows(connection, schema.exchanges, exchanges)
    insert_rows(connection, schema.details, details)
    insert_calls_flags_and_tools(connection, batch)
    insert_observations(connection, [item.exchange for item in batch if item.exchange.observations])
    linker.save()
    compare_turns(connection, linker.turns_before([item.node.id for item in batch if item.node]))


def store_new(
    database: Database, connection: Connection, batch: Sequence[ExchangeRows]
) -> list[ExchangeRows]:
    """Store those whose ids are new, and return them."""
    by_id = {item.exchange.id: item for item in reversed(batch)}
    known_revision(database, connection)  # a newer replica may have migrated it since this one started
    for (known,) in select_in(connection, "SELECT id FROM exchanges WHERE id IN ({})", by_id):
        del by_id[known]
    new = list(reversed(by_id.values()))
    _insert(connection, new)
    return new


def store(
    database: Database, batch: Sequence[ExchangeRows], before_commit: Callable[[], None] | None = None
) -> list[ExchangeRows]:
    """As `store_new`, in a transaction of its own."""
    with database.writing() as connection:
        new = store_new(database, connection, batch)
        if before_commit:
            before_commit()
    return new


def replace_observations(connection: Connection, exchanges: Sequence[Exchange]) -> None:
    delete_observations(connection, [one.id for one in exchanges])
    insert_observations(connection, exchanges)
