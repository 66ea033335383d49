"""Reads gold, and what scoring needs to know of stored turns."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from toolglass.store.db import schema
from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.wire.jsonio import loads

_CALLS = (
    "SELECT exchange_id, name, arguments, unparsed FROM calls WHERE exchange_id IN ({}) ORDER BY "
    "exchange_id, position"
)


class StoredTurn(NamedTuple):
    id: str
    outcome: str
    produced: bool
    hidden: bool
    masked: bool
    tools_offered: int
    body_state: str
    rightful: bool
    cause: str | None
    unchecked: str | None
    finish_reason: str | None


def stored_turns(connection: Connection, ids: Collection[str]) -> list[StoredTurn]:
    sql = f"SELECT {', '.join(StoredTurn._fields)} FROM exchanges WHERE id IN ({{}})"
    return list(map(StoredTurn._make, select_in(connection, sql, ids)))


class StoredGold(NamedTuple):
    case_key: str
    case_id: str
    gold: Gold


def stored_gold(
    connection: Connection, ids: Sequence[str], known: dict[str, StoredGold]
) -> dict[str, StoredGold]:
    """The gold of those exchanges that have any. `known` keeps the cases read so far, by key."""
    keys = dict(
        select_in(connection, "SELECT exchange_id, case_key FROM scores WHERE exchange_id IN ({})", ids)
    )
    sql = "SELECT case_key, case_id, gold FROM cases WHERE case_key IN ({})"
    for key, case_id, gold in select_in(connection, sql, set(keys.values()) - known.keys()):
        known[key] = StoredGold(key, case_id, Gold.from_json(loads(gold)))
    return {exchange_id: known[key] for exchange_id, key in keys.items()}


def scored_ids(database: Database) -> list[str]:
    """The exchanges that can be scored again.

    Those whose calls have been pruned keep the scores that they have.
    """
    column, exchanges = schema.scores.c.exchange_id, schema.exchanges
    query = select(column).join(exchanges, exchanges.c.id == column).where(exchanges.c.body_state != "pruned")
    with database.reading() as connection:
        return list(connection.scalars(query.order_by(column)))


class StoredCall(NamedTuple):
    name: str
    arguments: str | None
    unparsed: str | None


def stored_calls(connection: Connection, ids: Collection[str]) -> dict[str, list[StoredCall]]:
    calls: dict[str, list[StoredCall]] = defaultdict(list)
    for exchange_id, *call in select_in(connection, _CALLS, ids):
        calls[exchange_id].append(StoredCall(*call))
    return calls


def with_observations(connection: Connection, ids: Collection[str]) -> set[str]:
    """Those of the exchanges that `explain` has looked into."""
    sql = "SELECT exchange_id FROM observations WHERE exchange_id IN ({})"
    return {row[0] for row in select_in(connection, sql, ids)}
