"""Replaces the verdicts of stored exchanges, and their places in episodes where those change."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, Table

from toolglass.store.db import schema
from toolglass.store.db.bulk import execute_many, insert_rows, select_in
from toolglass.store.db.rows import FROM_OTHER_TURNS, ExchangeRows, Values
from toolglass.store.query.overview import last_revision
from toolglass.store.write.between_turns import compare_turns, save_results, with_missed_edits_of
from toolglass.store.write.exchanges import insert_calls_flags_and_tools, placement_values
from toolglass.store.write.fingerprint import refresh_profiles
from toolglass.store.write.linker import Linker

_BEFORE = "SELECT id, outcome, link_keys FROM exchanges JOIN details ON exchange_id = id WHERE id IN ({})"
_VERDICTS = "SELECT id, cause, profile FROM exchanges WHERE id IN ({})"
_RESULTS = "SELECT result, exchange_id, position FROM calls WHERE exchange_id IN ({}) AND result IS NOT NULL"


def _update(connection: Connection, table: Table, changes: Mapping[str, Values]) -> None:
    """Sets those of the columns that the table has.

    `changes` is by exchange id, and all have the same keys.
    """
    if names := [name for name in next(iter(changes.values()), ()) if name in table.columns]:
        assignments, key = ", ".join(f"{name} = ?" for name in names), table.primary_key.columns.keys()[0]
        rows = [(*(values[name] for name in names), exchange_id) for exchange_id, values in changes.items()]
        execute_many(connection, f"UPDATE {table.name} SET {assignments} WHERE {key} = ?", rows)


def _note_revisions(
    connection: Connection, ids: Sequence[str], before: Mapping[str, Sequence[object]]
) -> None:
    """For open pages, and the search for incidents."""
    changed = [row for row in select_in(connection, _VERDICTS, ids) if row != before[row[0]]]
    rows = [
        (number, row[0], int(row[1] not in (None, before[row[0]][1])))
        for number, row in enumerate(changed, last_revision(connection) + 1)
    ]
    insert_rows(connection, schema.revisions, rows)


def rewrite_verdicts(connection: Connection, batch: Sequence[ExchangeRows]) -> Counter[tuple[str, str]]:
    """Replaces stored verdicts, and returns how many went from which outcome to which other."""
    ids = [item.exchange.id for item in batch]
    before = {row[0]: row for row in select_in(connection, _BEFORE, ids)}
    verdicts = {row[0]: row for row in select_in(connection, _VERDICTS, ids)}
    batch = [item for item in batch if item.exchange.id in before]
    rekeyed = [item for item in batch if item.verdict.link_keys != before[item.exchange.id][2]]
    linker = Linker(connection)
    linker.remove([item.exchange.id for item in rekeyed])
    linker.place([item.node for item in rekeyed if item.node])
    _update(connection, schema.exchanges, {item.exchange.id: placement_values(item) for item in rekeyed})
    for table in (schema.exchanges, schema.details):
        _update(
            connection, table, {item.exchange.id: vars(item.verdict) | FROM_OTHER_TURNS for item in batch}
        )
    refresh_profiles(connection, ids)
    results = select_in(connection, _RESULTS, ids)  # the next turn gave them, and may not be judged again
    for table in (schema.calls, schema.flags):
        connection.execute(table.delete().where(table.c.exchange_id.in_(ids)))
    insert_calls_flags_and_tools(connection, batch)
    save_results(connection, results)
    linker.save()
    compare_turns(connection, linker.turns_before([*ids, *with_missed_edits_of(connection, ids)]))
    _note_revisions(connection, ids, verdicts)
    changes = ((before[item.exchange.id][1], item.verdict.outcome) for item in batch)
    return Counter(change for change in changes if change[0] != change[1])
