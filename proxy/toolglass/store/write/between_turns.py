"""Stores what comparing each turn with the one before it shows."""

import logging
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, select

from toolglass.episodes.between_turns import HistoryChange, changes_between, reread_in, results_of
from toolglass.episodes.both_bodies import changes_in_bodies, changes_without_bodies, needs_both_bodies
from toolglass.episodes.digest import TurnDigest, decode_digest
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.schema import E, flags
from toolglass.store.query.exchanges import load_exchanges
from toolglass.store.write.diagnoses import save_changes
from toolglass.store.write.unanswered import withdraw_where_answered
from toolglass.verdicts import classify
from toolglass_adapters.model.codes import FlagName

log = logging.getLogger(__name__)

_DIGESTS = (
    "SELECT exchange_id, turn_digest FROM details WHERE exchange_id IN ({}) AND turn_digest IS NOT NULL"
)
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


def with_missed_edits_of(connection: Connection, ids: Collection[str]) -> list[str]:
    """The turns whose blame rests on what is known of these exchanges."""
    episodes = select(E.episode_id).where(E.id.in_(ids)).correlate(None)
    query = (
        select(E.id)
        .join(flags, flags.c.exchange_id == E.id)
        .where(flags.c.flag == FlagName.EDIT_MISSED.value)
    )
    return list(connection.scalars(query.where(E.episode_id.in_(episodes), E.parent_id.in_(ids))))


def _from_bodies(
    connection: Connection, before: str, turn: str, digests: tuple[TurnDigest, TurnDigest]
) -> list[HistoryChange]:
    raised = connection.scalars(select(flags.c.flag).where(flags.c.exchange_id == before)).all()
    exact = select(E.id, E.turn).where(E.id.in_([before, turn]), E.body_state == "exact")
    numbers = {row.id: row.turn for row in connection.execute(exact)}
    if len(numbers) < 2:
        return list(changes_without_bodies(digests[1], raised))
    earlier, later = load_exchanges(connection, [before, turn])
    try:
        return list(changes_in_bodies(classify(earlier), classify(later), digests, raised, numbers[turn]))
    except Exception as error:  # which must not keep the batch from being stored
        log.warning("exchange %s is not compared with the turn before: %s", turn, type(error).__name__)
        return []


def compare_turns(connection: Connection, turn_before: Mapping[str, str]) -> None:
    """`turn_before` is by exchange id."""
    stored = select_in(connection, _DIGESTS, {*turn_before, *turn_before.values()})
    digests = {exchange_id: decode_digest(digest) for exchange_id, digest in stored}
    results: list[tuple[str, str, int]] = []
    changes: dict[str, list[HistoryChange]] = {}
    reread: list[tuple[int | None, str | None, str]] = []
    for turn, before in sorted(turn_before.items()):
        if turn not in digests or before not in digests:
            continue
        pair = digests[before], digests[turn]
        results += [(result, before, position) for position, result in results_of(*pair).items()]
        found = _from_bodies(connection, before, turn, pair) if needs_both_bodies(*pair) else []
        if found := found + changes_between(*pair):
            changes[turn] = found
        if digests[turn].cached_tokens is not None:
            tokens, changed_part = reread_in(*pair) or (None, None)
            reread.append((tokens, changed_part, turn))
    save_results(connection, results)
    execute_many(connection, _REREAD, reread)
    if changes:
        save_changes(connection, changes)
    withdraw_where_answered(
        connection, [one for one in {*changes, *(one[1] for one in results)} if digests[one].repeatable]
    )
