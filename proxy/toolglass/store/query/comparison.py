"""The rows behind `compare` and `replay`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, func

from toolglass.analysis.compare.comparison import Comparison, compare
from toolglass.analysis.compare.pairing import COMPARED_RATES, Row, checked_rate
from toolglass.analysis.filters import NONE, Filters
from toolglass.analysis.reports.findings import Setup
from toolglass.analysis.reports.gaps import gap_warnings
from toolglass.analysis.reports.tallies import place_in_order
from toolglass.analysis.stats.sampling import Budget
from toolglass.errors import Option, ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, exchanges, rewards, scores
from toolglass.store.query.filters import Grouping
from toolglass.store.query.gaps import gaps_in
from toolglass.store.query.runs import snapshot_changes
from toolglass.store.query.selection import Selection
from toolglass.store.query.tallies import KIND, turn_class_of
from toolglass.util.batches import batched
from toolglass.util.defaults import STRATA
from toolglass.verdicts.outcomes import is_answer

_ORIGINAL = exchanges.alias("original")
_CAUSE = [column.name for column in KIND].index("cause")


def _query(strata: str) -> Select[Any]:
    grouping = Grouping(["case", "tag:pair", "tag:view", "suite", strata], Filters())
    case, pair, view, suite, group = grouping.columns
    case = func.coalesce(case, rewards.c.task)
    place = (
        E.id,
        E.episode_id,
        *(func.coalesce(_ORIGINAL.c[name], E[name]) for name in ("episode_id", "turn")),
    )
    columns = (
        *(*place, case, func.coalesce(pair, case), view, suite, group),
        *(E.upstream, func.coalesce(E.arrival, 0)),
        *(E.status, scores.c.expects_call, scores.c.correct, rewards.c.reward),
        *(E.stack, E.stack_version, E.model, E.channel),
        *KIND,
    )
    query = grouping.rows(*(column.label(f"column_{index}") for index, column in enumerate(columns)))
    joined = query.outerjoin(_ORIGINAL, _ORIGINAL.c.id == E.replay_of)
    return joined.outerjoin(rewards, rewards.c.episode_id == E.episode_id).order_by(E.started_at, E.id)


def _rows(connection: Connection, condition: ColumnElement[bool], strata: str = STRATA) -> list[Row]:
    rows, setups = [], dict[Setup, Setup]()
    for found in map(tuple, connection.execute(_query(strata).where(condition, E.counted == 1))):
        status, expects, correct, reward = found[11:15]
        setup, kind = Setup(*found[15:19]), turn_class_of(*found[19:])
        gold = [None if value is None else bool(value) for value in (expects, correct)]
        described = is_answer(kind.outcome, status), setups.setdefault(setup, setup), kind
        rows.append(Row._make((*found[:11], *described, *gold, reward, found[19 + _CAUSE])))
    return rows


def _among(connection: Connection, selection: Selection) -> Select[Any]:
    return selection.query(connection, E.id).correlate(None)


def selected_rows(connection: Connection, selection: Selection, strata: str = STRATA) -> list[Row]:
    if rows := _rows(connection, E.id.in_(_among(connection, selection)), strata):
        return rows
    raise selection.nothing_error(connection)


def rows_by_id(database: Database, ids: Sequence[str]) -> list[Row]:
    with database.reading() as connection:
        return [row for part in batched(ids) for row in _rows(connection, E.id.in_(part))]


def _same_setup_replays(connection: Connection, selection: Selection) -> list[Row]:
    names = ("upstream", "model", "channel", "stack_version")
    alike = [E[name].is_not_distinct_from(_ORIGINAL.c[name]) for name in names]
    return _rows(connection, and_(E.replay_of.in_(_among(connection, selection)), *alike))


def cautions_about(connection: Connection, first: Selection, second: Selection) -> list[str]:
    """What else differs between the two sides, and the gaps in either."""
    a, b = (set(connection.scalars(side.query(connection, E.run).distinct())) for side in (first, second))
    gaps = gaps_in(connection, Filters(runs=[run or NONE for run in a | b], since_us=first.since_us))
    return snapshot_changes(connection, a - b - {None}, b - a - {None}) + gap_warnings(gaps)


def _by_key(
    connection: Connection, selection: Selection, rows: Sequence[Row], keys: Sequence[str]
) -> dict[tuple[str | None, ...], list[Row]]:
    grouping, groups = Grouping(keys, Filters()), defaultdict(list)
    query = grouping.rows(E.id, *grouping.labelled()).where(E.id.in_(_among(connection, selection)))
    key_of: dict[str, tuple[str | None, ...]] = {row[0]: tuple(row[1:]) for row in connection.execute(query)}
    for row in rows:
        groups[key_of[row.id]].append(row)
    return groups


def build_comparison(
    database: Database,
    first: Selection,
    second: Selection,
    rate: str | None,
    margin: float,
    budget: Budget | None = None,
    strata: str = STRATA,
    pivot: Sequence[str] = (),
) -> Comparison:
    with database.reading() as connection:
        a, b = (selected_rows(connection, side, strata) for side in (first, second))
        repeat, changes = _same_setup_replays(connection, first), cautions_about(connection, first, second)
        in_a, in_b = (
            _by_key(connection, *side, pivot) if pivot else {} for side in ((first, a), (second, b))
        )
    if shared := {row.id for row in a}.intersection(row.id for row in b):
        raise ToolglassError(f"{first.text!r} and {second.text!r} share exchanges, such as {min(shared)}")
    rate = rate and checked_rate(rate, COMPARED_RATES)
    found = compare((first.text, second.text), a, b, rate, margin, budget, repeat)
    found.cautions += changes
    if budget and not found.paired_by:
        raise ToolglassError(Option("budget"), " needs sides that share cases or replayed requests")
    if pivot and not in_a.keys() & in_b.keys():
        problem = (
            f" {','.join(pivot)} has no value that both sides share; leave out the key in which they differ"
        )
        raise ToolglassError(Option("pivot"), problem)
    for key in sorted(in_a.keys() & in_b.keys(), key=lambda key: list(map(place_in_order, pivot, key))):
        cell = compare(found.names, in_a[key], in_b[key], found.rate, margin, budget)
        cell.cautions += changes
        found.cells.append((dict(zip(pivot, key, strict=True)), cell))
    return found
