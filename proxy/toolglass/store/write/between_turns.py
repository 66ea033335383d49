"""Stores what comparing each turn with the one before it shows."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from toolglass.episodes.between_turns import HistoryChange, changes_between, reread_in, results_of, revised
from toolglass.episodes.digest import decode_digest
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.write.diagnoses import replace_diagnoses
from toolglass.verdicts.diagnosis import Diagnosis

_DIGESTS = (
    "SELECT exchange_id, turn_digest FROM details WHERE exchange_id IN ({}) AND turn_digest IS NOT NULL"
)
_DIAGNOSES = """
    SELECT id, cause, blame, reason, fix FROM exchanges JOIN details ON exchange_id = id WHERE id IN ({})
"""
_FLAG = "INSERT INTO flags (exchange_id, flag, detail) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
_ACCEPTED = """
    UPDATE exchanges SET accepted = (
        SELECT min(CASE WHEN result = 'ok' THEN 1 ELSE 0 END) FROM calls WHERE exchange_id = id AND valid = 0
    ) WHERE id = ?
"""
_WITH_INVALID_CALLS = "SELECT DISTINCT exchange_id FROM calls WHERE exchange_id IN ({}) AND valid = 0"
_REREAD = "UPDATE exchanges SET reread_tokens = ?, reread_for = ? WHERE id = ?"


def save_results(connection: Connection, results: Sequence[tuple[str, str, int]]) -> None:
    """Each is a result, and the exchange id and position of its call."""
    execute_many(connection, "UPDATE calls SET result = ? WHERE exchange_id = ? AND position = ?", results)
    execute_many(
        connection, _ACCEPTED, select_in(connection, _WITH_INVALID_CALLS, {one[1] for one in results})
    )


def _save_changes(connection: Connection, changes: Mapping[str, Sequence[HistoryChange]]) -> None:
    rows = [(turn, str(one.flag), one.evidence) for turn, found in changes.items() for one in found]
    execute_many(connection, _FLAG, rows)
    stored = {row[0]: Diagnosis(*row[1:]) for row in select_in(connection, _DIAGNOSES, changes)}
    replace_diagnoses(connection, {turn: revised(old, changes[turn][0]) for turn, old in stored.items()})


def compare_turns(connection: Connection, turn_before: Mapping[str, str]) -> None:
    """`turn_before` is by exchange id."""
    stored = select_in(connection, _DIGESTS, {*turn_before, *turn_before.values()})
    digests = {exchange_id: decode_digest(digest) for exchange_id, digest in stored}
    results: list[tuple[str, str, int]] = []
    changes: dict[str, list[HistoryChange]] = {}
    reread: list[tuple[int | None, str | None, str]] = []
    for turn, before in turn_before.items():
        if turn in digests and before in digests:
            pair = digests[before], digests[turn]
            results += [(result, before, position) for position, result in results_of(*pair).items()]
            if found := changes_between(*pair):
                changes[turn] = found
            if digests[turn].cached_tokens is not None:
                tokens, changed_part = reread_in(*pair) or (None, None)
                reread.append((tokens, changed_part, turn))
    save_results(connection, results)
    execute_many(connection, _REREAD, reread)
    if changes:
        _save_changes(connection, changes)
