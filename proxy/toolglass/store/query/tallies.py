"""Counts the exchanges of a report, in one pass over an index."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import Connection, func

from toolglass.analysis.reports.findings import Setup
from toolglass.analysis.reports.rates import TurnClass, has_failed
from toolglass.analysis.reports.tallies import Tally
from toolglass.store.db.schema import E
from toolglass.store.query.filters import REPLAY, Grouping
from toolglass.util.batches import batched
from toolglass.verdicts import RateFacts

_SETUP = (E.stack, E.stack_version, E.model, E.channel, REPLAY)
_FACTS = (E.probe, E.cause, E.blame, E.unchecked, E.call_count, E.basis, E.run, E.repaired)
KIND = (E.outcome, E.retried, E.cause, E.repaired, E.accepted, *(E[name] for name in RateFacts._fields))
_ROWS_AT_ONCE = 20_000


@cache
def turn_class_of(
    outcome: str, retried: int, cause: str | None, repaired: int, accepted: int, *rate_facts: int
) -> TurnClass:
    """From the columns of `KIND`."""
    failed = has_failed(cause, repaired=bool(repaired), accepted=bool(accepted))
    return TurnClass(outcome, not retried, failed, RateFacts(*map(bool, rate_facts)))


def _episodes_by_example(connection: Connection, grouping: Grouping) -> dict[str, dict[str, int]]:
    """For each set of exchanges that are alike: its newest id, and how many of it each episode has."""
    keys = [E.episode_id, E.profile, E.retried, E.repaired, E.accepted, *grouping.beyond_profile]
    query = grouping.grouped(keys, func.count(), func.max(E.id))
    episodes: dict[tuple[Any, ...], dict[str, int]] = defaultdict(dict)
    newest: dict[tuple[Any, ...], str] = defaultdict(str)
    with connection.execute(query) as result:
        # From the driver: SQLAlchemy's rows would take longer to build than the query takes to run.
        while rows := result.cursor.fetchmany(_ROWS_AT_ONCE):
            for row in rows:
                episodes[alike := row[1:-2]][row[0]] = row[-2]
                if row[-1] > newest[alike]:
                    newest[alike] = row[-1]
    return {newest[alike]: found for alike, found in episodes.items()}


def tallies_of(connection: Connection, grouping: Grouping) -> list[Tally]:
    episodes, tallies = _episodes_by_example(connection, grouping), []
    columns = (E.id, *grouping.columns, *_SETUP, *_FACTS, *KIND)
    query = grouping.rows(*(column.label(f"column_{index}") for index, column in enumerate(columns)))
    size = grouping.size
    for ids in batched(sorted(episodes)):
        rows: Iterable[Any] = connection.execute(query.where(E.id.in_(ids)))
        for example, *row in rows:
            setup, kind = Setup(*row[size : size + len(_SETUP)]), turn_class_of(*row[-len(KIND) :])
            facts = row[size + len(_SETUP) : -len(KIND)]
            found = episodes[example]
            tallies.append(
                Tally._make((tuple(row[:size]), setup, kind, *facts, example, sum(found.values()), found))
            )
    return sorted(tallies, key=lambda tally: tally.example)
