"""Replaces the verdicts of stored exchanges, and their places in episodes where those change."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, Table

from toolglass.store.db import schema
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.write.exchanges import ExchangeRows, insert_findings, placement_values
from toolglass.store.write.fingerprint import refresh_profiles
from toolglass.store.write.linker import Linker

_BEFORE = "SELECT id, outcome, link_keys FROM exchanges JOIN details ON exchange_id = id WHERE id IN ({})"


def _update(connection: Connection, table: Table, batch: Sequence[ExchangeRows]) -> None:
    by_names: dict[tuple[str, ...], list[tuple[object, ...]]] = {}
    for item in batch:
        names = tuple(name for name in item.values if name in table.columns)
        by_names.setdefault(names, []).append((*(item.values[name] for name in names), item.exchange.id))
    for names, rows in by_names.items():
        assignments = ", ".join(f"{name} = ?" for name in names)
        key = table.primary_key.columns.keys()[0]
        execute_many(connection, f"UPDATE {table.name} SET {assignments} WHERE {key} = ?", rows)


def rewrite_verdicts(connection: Connection, batch: Sequence[ExchangeRows]) -> Counter[tuple[str, str]]:
    """Returns how many went from which outcome to which other."""
    ids = [item.exchange.id for item in batch]
    before = {row[0]: row for row in select_in(connection, _BEFORE, ids)}
    batch = [item for item in batch if item.exchange.id in before]
    rekeyed = [item for item in batch if item.values["link_keys"] != before[item.exchange.id][2]]
    linker = Linker(connection)
    linker.remove([item.exchange.id for item in rekeyed])
    linker.place([item.node for item in rekeyed if item.node])
    for item in rekeyed:
        item.values.update(placement_values(item))
    _update(connection, schema.exchanges, batch)
    _update(connection, schema.details, batch)
    refresh_profiles(connection, ids)
    for table in (schema.calls, schema.flags):
        connection.execute(table.delete().where(table.c.exchange_id.in_(ids)))
    insert_findings(connection, batch)
    linker.save()
    changes = ((before[item.exchange.id][1], item.values["outcome"]) for item in batch)
    return Counter(change for change in changes if change[0] != change[1])
