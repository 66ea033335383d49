"""The queries behind a report. The database counts, and `analysis` does the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache

from sqlalchemy import Connection, func, select

from toolglass import clock
from toolglass.analysis.accuracy import Scored, accuracy_of, success_of
from toolglass.analysis.findings import Fault, Setup, findings_of
from toolglass.analysis.flips import pollution_of
from toolglass.analysis.rates import Kind
from toolglass.analysis.report import Group, GroupKey, Report, Tally, groups_of
from toolglass.analysis.scorecard import Rules, scorecard_of
from toolglass.analysis.task_results import tasks_of
from toolglass.classify import Standing
from toolglass.classify.outcomes import OUTSIDE_RATES
from toolglass.store import schema
from toolglass.store.bulk import insert_rows, select_in
from toolglass.store.case_rows import case_turns, has_views, task_rows
from toolglass.store.database import Database
from toolglass.store.filters import REPLAY, Filters, Grouping
from toolglass.store.schema import exchanges, flags, rewards, scores
from toolglass_adapters.jsonio import dumps

E = exchanges.c
_SETUP = (E.stack, E.stack_version, E.model, E.channel, REPLAY)


@cache
def kind_of(outcome: str, retried: int, *standing: int) -> Kind:
    return Kind(outcome, not retried, Standing(*map(bool, standing)))


def _tallies(connection: Connection, grouping: Grouping) -> Iterator[Tally]:
    keys = [E.episode_id, E.outcome, E.retried, *(E[name] for name in Standing._fields)]
    query = grouping.query(keys, func.count(), func.sum(E.call_count), func.max(E.episode_name))
    size = grouping.size
    for row in map(tuple, connection.execute(query.where(E.counted == 1))):
        yield Tally(row[:size], row[size], kind_of(*row[size + 1 : -3]), *row[-3:])


def _add_flags(connection: Connection, grouping: Grouping, groups: dict[GroupKey, Group]) -> None:
    query = grouping.query([flags.c.flag], func.count()).join(flags, flags.c.exchange_id == E.id)
    for *key, flag, count in connection.execute(query.where(E.counted == 1).order_by(flags.c.flag)):
        groups[tuple(key)].flags[flag] = count


def _scored(
    connection: Connection, by: list[str], filters: Filters, rule: str
) -> dict[GroupKey, list[Scored]]:
    """The views of one original are not independent, so they count as repeats of one case."""
    suffix, found = "_bfcl" if rule == "bfcl" else "", defaultdict(list)
    if connection.scalar(select(scores.c.exchange_id).limit(1)):
        family = ["suite", "tag:pair"] if has_views(connection) else []
        keys = [
            scores.c[name]
            for name in ("case_key", "expects_call", "correct" + suffix, "failed_stage" + suffix)
        ]
        query = Grouping([*by, *family], filters).query(keys, func.count(), with_gold=True)
        for *key, case, expects, correct, stage, turns in connection.execute(
            query.where(E.counted == 1, E.retried == 0, scores.c.case_key.is_not(None))
        ):
            unit = f"{key[-2]}/{key[-1]}" if family and key[-1] else case
            found[tuple(key[: len(by)])].append(
                Scored(unit, expects, None if correct is None else bool(correct), stage, turns)
            )
    return found


def _add_stress(
    connection: Connection,
    report: Report,
    groups: dict[GroupKey, Group],
    filters: Filters,
    rules: Rules | None,
) -> None:
    turns = case_turns(connection, report.by, filters, report.rule) if rules or has_views(connection) else {}
    tasks = task_rows(connection, report.by, filters)
    rewarded = select(E.episode_id, rewards.c.reward).join(rewards, rewards.c.episode_id == E.episode_id)
    earned = (
        {row[0]: row[1] for row in connection.execute(rewarded.where(filters.condition()))} if rules else {}
    )
    for key, group in groups.items():
        group.pollution = pollution_of(turns.get(key, []), report.ci)
        group.tasks = tasks_of(tasks[key], report.ci) if key in tasks else None
        if rules:
            group.scorecard = scorecard_of(turns.get(key, []), tasks.get(key, []), earned, rules, report.ci)


def _rewards(connection: Connection, grouping: Grouping) -> dict[GroupKey, dict[str, list[float]]]:
    """By task. An episode with no task is one of its own."""
    found: dict[GroupKey, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    if connection.scalar(select(rewards.c.episode_id).limit(1)):
        query = grouping.query([E.episode_id, rewards.c.task, rewards.c.reward])
        joined = query.join(rewards, rewards.c.episode_id == E.episode_id).where(E.counted == 1)
        for *key, episode_id, task, reward in connection.execute(joined):
            found[tuple(key)][task or episode_id].append(reward)
    return found


class _Breakdown:
    """All that needs no episodes: faults, checks that could not be made, and what was left out."""

    def __init__(self, groups: dict[GroupKey, Group]) -> None:
        self._groups = groups
        self.left_out = Counter[str]()
        self._totals, self._produced = Counter[Setup](), Counter[Setup]()
        self._faults: dict[tuple[Setup, str, str], list[tuple[int, str]]] = defaultdict(list)

    def read(self, connection: Connection, grouping: Grouping) -> None:
        in_fidelity = E.produced * (1 - E.rightful - E.retried)
        facts = [E.probe, E.counted, E.outcome, E.cause, E.blame, E.unchecked, E.produced, in_fidelity]
        size = grouping.size
        for row in map(
            tuple, connection.execute(grouping.query([*_SETUP, *facts], func.count(), func.max(E.id)))
        ):
            key, setup = row[:size], Setup(*row[size : size + len(_SETUP)])
            probe, counted, outcome, cause, blame, unchecked, produced, due, count, example = row[-10:]
            if not counted:
                self.left_out["probe" if probe else outcome if outcome in OUTSIDE_RATES else "no_tools"] += (
                    count
                )
                continue
            group = self._groups[key]
            blamed = group.blames.setdefault(blame or "none", {})
            blamed[outcome] = blamed.get(outcome, 0) + count
            self._totals[setup] += count
            self._produced[setup] += count * produced
            if cause:
                self._faults[setup, cause, blame].append((count, example))
            if setup.stack_version and setup.stack_version not in group.stack_versions:
                group.stack_versions = sorted([*group.stack_versions, setup.stack_version])
            for name in unchecked.split(",") if unchecked else ():
                group.unchecked[name] = group.unchecked.get(name, 0) + count
            if outcome == "prose" and due == 1 and not cause:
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


def _with_replays_apart(connection: Connection, by: list[str], filters: Filters) -> list[str]:
    """A replay is no new evidence about the harness's traffic, so it never shares a group with that."""
    if {"run", "replay"}.intersection(by) or len(filters.runs) == 1:
        return by
    replayed = select(E.id).where(filters.condition(), E.replay_of.is_not(None)).limit(1)
    return [*by, "replay"] if connection.scalar(replayed) else by


def build_report(
    database: Database, filters: Filters, by: list[str], rule: str, ci: str, scorecard: Rules | None = None
) -> Report:
    with database.reading() as connection:
        by = _with_replays_apart(connection, by, filters)
        grouping = Grouping(by, filters)
        groups = groups_of(_tallies(connection, grouping), by, rule, ci)
        breakdown = _Breakdown(groups)
        breakdown.read(connection, grouping)
        _add_flags(connection, grouping, groups)
        for key, scored in _scored(connection, by, filters, rule).items():
            groups[key].accuracy = accuracy_of(scored, ci)
        for key, by_task in _rewards(connection, grouping).items():
            groups[key].success = success_of(by_task, ci)
        findings = findings_of(breakdown.faults(connection), rule)
        report = Report(by, rule, ci, list(groups.values()), findings, dict(breakdown.left_out))
        _add_stress(connection, report, groups, filters, scorecard)
    return report


def save_report(database: Database, report: Report, filters: Filters) -> str:
    """Keep the report's rates for `v_rates`, and return the id that they share."""
    now = clock.now_us()
    report_id = clock.new_id(now)
    used = dumps({name: value for name, value in asdict(filters).items() if value}).decode()
    rows: list[tuple[object, ...]] = []
    for group in report.groups:
        named = [group.key.get(name) for name in ("run", "stack", "model", "channel")]
        for name, rate in group.all_rates().items():
            found = rate or {}
            units = found.get("episodes") or found.get("cases") or found.get("tasks") or 0
            numbers = (
                *map(found.get, ("mean", "low", "high", "pooled")),
                found.get("hits", 0),
                found.get("n", 0),
                units,
            )
            described = (clock.iso(now), used, dumps(group.key).decode(), *named, name)
            rows.append((report_id, len(rows), *described, *numbers, report.rule, report.ci))
    with database.writing() as connection:
        insert_rows(connection, schema.saved_rates, rows)
    return report_id
