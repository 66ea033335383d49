"""The queries behind a report. The database counts, and `analysis` does the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, cast, func, literal, select, true

from toolglass import clock
from toolglass.analysis.findings import Fault, Setup, findings_of
from toolglass.analysis.rates import Kind
from toolglass.analysis.report import Group, GroupKey, Report, Tally, groups_of
from toolglass.classify import Standing
from toolglass.classify.outcomes import OUTSIDE_RATES
from toolglass.errors import ToolglassError
from toolglass.store import schema
from toolglass.store.bulk import insert_rows, select_in
from toolglass.store.database import Database
from toolglass.store.schema import exchanges, flags
from toolglass.text import storable
from toolglass_adapters.jsonio import dumps

E = exchanges.c
DIMENSIONS = {
    "stack": E.stack,
    "stack_version": E.stack_version,
    "model": E.model,
    "channel": E.channel,
    "run": E.run,
    "upstream": E.upstream,
    "protocol": E.protocol,
    "episode": func.coalesce(E.episode_name, E.episode_id),
    "case": E.case_id,
}
_SETUP = (E.stack, E.stack_version, E.model, E.channel)


@dataclass(frozen=True, slots=True)
class Filters:
    runs: Sequence[str] = ()
    models: Sequence[str] = ()
    channels: Sequence[str] = ()
    since_us: int | None = None

    def condition(self) -> ColumnElement[bool]:
        chosen = ((E.run, self.runs), (E.model, self.models), (E.channel, self.channels))
        conditions = [column.in_(list(map(storable, values))) for column, values in chosen if values]
        if self.since_us is not None:
            since = E.started_at >= cast(literal(clock.iso(self.since_us)), schema.TIME)
            return and_(since, *conditions)
        return and_(true(), *conditions)


def _dimensions(by: Sequence[str]) -> list[ColumnElement[Any]]:
    if unknown := [name for name in by if name not in DIMENSIONS]:
        raise ToolglassError(f"cannot group by {unknown[0]!r}; choose from {', '.join(DIMENSIONS)}")
    return [DIMENSIONS[name] for name in by]


def _grouped(keys: Sequence[ColumnElement[Any]], *totals: ColumnElement[Any]) -> Any:
    return select(*(key.label(None) for key in keys), *totals).select_from(exchanges).group_by(*keys)


@cache
def _kind(outcome: str, retried: int, *standing: int) -> Kind:
    return Kind(outcome, not retried, Standing(*map(bool, standing)))


def _tallies(
    connection: Connection, by: list[ColumnElement[Any]], where: ColumnElement[bool]
) -> Iterator[Tally]:
    keys = [E.episode_id, *by, E.outcome, E.retried, *(E[name] for name in Standing._fields)]
    query = _grouped(keys, func.count(), func.sum(E.call_count), func.max(E.episode_name)).where(
        where, E.counted == 1
    )
    end = 1 + len(by)
    for row in map(tuple, connection.execute(query)):
        yield Tally(row[1:end], row[0], _kind(*row[end:-3]), *row[-3:])


class _Breakdown:
    """All that needs no episodes: faults, checks that could not be made, and what was left out."""

    def __init__(self, groups: dict[GroupKey, Group]) -> None:
        self._groups = groups
        self.left_out = Counter[str]()
        self._totals, self._produced = Counter[Setup](), Counter[Setup]()
        self._faults: dict[tuple[Setup, str, str], list[tuple[int, str]]] = defaultdict(list)

    def read(self, connection: Connection, by: list[ColumnElement[Any]], where: ColumnElement[bool]) -> None:
        facts = [
            E.counted,
            E.outcome,
            E.cause,
            E.blame,
            E.unchecked,
            E.produced,
            E.produced * (1 - E.rightful - E.retried),
        ]
        named = [fact.label(f"fact_{index}") for index, fact in enumerate(facts)]
        query = _grouped([*by, *_SETUP], *named, func.count(), func.max(E.id)).group_by(*named)
        for row in map(tuple, connection.execute(query.where(where))):
            key, setup = row[: len(by)], Setup(*row[len(by) : len(by) + len(_SETUP)])
            counted, outcome, cause, blame, unchecked, produced, in_fidelity, count, example = row[-9:]
            if not counted:
                self.left_out[outcome if outcome in OUTSIDE_RATES else "no_tools"] += count
                continue
            group = self._groups[key]
            self._totals[setup] += count
            self._produced[setup] += count * produced
            if cause:
                self._faults[setup, cause, blame].append((count, example))
            if setup.stack_version and setup.stack_version not in group.stack_versions:
                group.stack_versions = sorted([*group.stack_versions, setup.stack_version])
            for name in unchecked.split(",") if unchecked else ():
                group.unchecked[name] = group.unchecked.get(name, 0) + count
            if outcome == "prose" and in_fidelity == 1 and not cause:
                group.undecided_prose += count

    def faults(self, connection: Connection) -> Iterator[Fault]:
        examples = {key: max(found)[1] for key, found in self._faults.items()}
        sql = "SELECT exchange_id, reason, fix FROM details WHERE exchange_id IN ({})"
        texts = {row[0]: row[1:] for row in select_in(connection, sql, examples.values())}
        for key, found in self._faults.items():
            count = sum(number for number, _ in found)
            yield Fault(
                *key,
                count,
                self._totals[key[0]],
                self._produced[key[0]],
                examples[key],
                *texts[examples[key]],
            )


def build_report(database: Database, filters: Filters, by: list[str], rule: str, ci: str) -> Report:
    dimensions, where = _dimensions(by), filters.condition()
    with database.reading() as connection:
        groups = groups_of(_tallies(connection, dimensions, where), by, rule, ci)
        breakdown = _Breakdown(groups)
        breakdown.read(connection, dimensions, where)
        flagged = _grouped([*dimensions, flags.c.flag], func.count()).join(flags, flags.c.exchange_id == E.id)
        for *key, flag, count in connection.execute(
            flagged.where(where, E.counted == 1).order_by(flags.c.flag)
        ):
            groups[tuple(key)].flags[flag] = count
        findings = findings_of(breakdown.faults(connection), rule)
    return Report(by, rule, ci, list(groups.values()), findings, dict(breakdown.left_out))


def save_report(database: Database, report: Report, filters: Filters) -> str:
    """Keep the report's rates for `v_rates`, and return the id that they share."""
    now = clock.now_us()
    report_id = clock.new_id(now)
    used = dumps({name: value for name, value in asdict(filters).items() if value}).decode()
    rows: list[tuple[object, ...]] = []
    for group in report.groups:
        named = [group.key.get(name) for name in ("run", "stack", "model", "channel")]
        for name, rate in group.rates.items():
            numbers: tuple[float | None, ...] = (None, None, None, None, 0, 0, 0)
            if rate:
                numbers = (rate.mean, rate.low, rate.high, rate.pooled, rate.hits, rate.n, rate.episodes)
            described = (clock.iso(now), used, dumps(group.key).decode(), *named, name)
            rows.append((report_id, len(rows), *described, *numbers, report.rule, report.ci))
    with database.writing() as connection:
        insert_rows(connection, schema.saved_rates, rows)
    return report_id
