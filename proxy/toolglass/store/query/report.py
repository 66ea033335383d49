"""The queries behind a report. The database counts, and `analysis` does the rest."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Label, exists, func, select

from toolglass.analysis.filters import NONE, Filters
from toolglass.analysis.reports.accuracy import Scored, accuracy_of, success_of
from toolglass.analysis.reports.findings import Fault, Setup, findings_of
from toolglass.analysis.reports.flips import pollution_of
from toolglass.analysis.reports.report import Group, GroupKey, Report
from toolglass.analysis.reports.scorecard import scorecard_of
from toolglass.analysis.reports.tallies import Counting, faults_of, groups_of, left_out_of, totals_of
from toolglass.analysis.reports.tasks import tasks_of
from toolglass.analysis.reports.wrong_answers import wrong_answers
from toolglass.config.sections import Scorecard
from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, calls, flags, rewards, scores, task_results
from toolglass.store.query.answers import task_answers, turn_answers
from toolglass.store.query.cases import case_turns, has_views, is_gold_turn, task_rows
from toolglass.store.query.costs import costs_of
from toolglass.store.query.filters import REPLAY, Grouping, passing
from toolglass.store.query.gaps import gaps_in
from toolglass.store.query.incidents import incidents_in
from toolglass.store.query.runs import unknown_runs
from toolglass.store.query.sightings import with_sightings
from toolglass.store.query.tallies import tallies_of
from toolglass.store.query.units import cases_by_episode, seeds_by_episode
from toolglass.util.text import count, full_stop, one_line
from toolglass.verdicts.advice import fix_for_a_side_fault, with_repro
from toolglass.verdicts.causes import blame_of
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.context_advice import advice_for
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame, FlagName


def _episode_name(connection: Connection, episode_id: str) -> str:
    return connection.scalar(select(func.max(E.episode_name)).where(E.episode_id == episode_id)) or episode_id


def _evidence_and_fixes(connection: Connection, ids: list[str]) -> dict[str, tuple[str | None, str | None]]:
    """What each example shows, and its fix.

    The reason has more to say than a flag's detail or a known error only once observations have added to it.
    """
    sql = """
        SELECT e.id, e.cause, f.detail, d.reason, d.fix,
               EXISTS (SELECT 1 FROM observations o WHERE o.exchange_id = e.id)
        FROM exchanges e JOIN details d ON d.exchange_id = e.id
        LEFT JOIN flags f ON f.exchange_id = e.id AND f.flag = e.cause
        WHERE e.id IN ({})
    """
    found: dict[str, tuple[str | None, str | None]] = {}
    for example, cause, detail, reason, fix, is_observed in select_in(connection, sql, ids):
        if is_observed or not (detail or cause in stacks.KNOWN_ERRORS):
            found[example] = reason, fix
        else:
            found[example] = detail and full_stop(one_line(detail, 500)), fix
    return found


def _setup_columns() -> list[Label[Any]]:
    columns = (E.stack, E.stack_version, E.model, E.channel, REPLAY)
    return [one.label(f"key_{n}") for n, one in enumerate(columns)]


def _with_avoided(
    connection: Connection, filters: Filters, faults: list[Fault], totals: Counter[Setup]
) -> list[Fault]:
    """The faults, with how often each was avoided. One that was only avoided joins them."""
    if all(setup.channel == "native" for setup in totals):
        return faults
    setup, counted = _setup_columns(), passing(filters) & (E.counted == 1)
    about = func.count(), func.max(E.id), func.max(E.harness), func.max(E.prompt_tokens)
    query = select(*setup, E.avoids, *about).where(counted, E.avoids.is_not(None))
    rows = connection.execute(query.group_by(*setup, E.avoids))
    avoided = {(Setup(*row[: len(setup)]), row[len(setup)]): row[-len(about) :] for row in rows}
    found = []
    for one in faults:
        number = 0 if one.blame == Blame.MODEL else avoided.pop((one.setup, one.cause), (0,))[0]
        found.append(replace(one, avoided=number))
    for (where, cause), (number, example, harness, tokens) in avoided.items():
        fix = fix_for_a_side_fault(
            stacks.stack_at(where.stack, where.stack_version), cause, harness, where.channel
        )
        fix = f"{advice_for(tokens)} {fix}" if tokens and cause == FlagName.PROMPT_TRUNCATED else fix
        fix = fix and with_repro(fix, example)
        fault = Fault(where, cause, blame_of(cause), 0, totals[where], 1, example, None, fix, is_cause=False)
        found.append(replace(fault, avoided=number))
    return found


def _side_faults(connection: Connection, filters: Filters, totals: Counter[Setup]) -> list[Fault]:
    """The flags that failed no call by themselves and still need mending, such as a stripped schema."""
    setup = _setup_columns()
    names = [name for name, flag in FLAGS.items() if flag.own_finding]
    keys = [*setup, flags.c.flag, flags.c.blame]
    query = select(*keys, func.count(), func.max(E.id), func.max(E.harness))
    query = query.join(flags, flags.c.exchange_id == E.id).where(
        passing(filters), E.counted == 1, flags.c.flag.in_(names), E.cause.is_distinct_from(flags.c.flag)
    )
    found = []
    for *key, flag, party, number, example, harness in connection.execute(query.group_by(*keys)).all():
        where, blame = Setup(*key), party or FLAGS[flag].blame or Blame.UNDETERMINED
        stack = stacks.stack_at(where.stack, where.stack_version)
        fix = fix_for_a_side_fault(stack, flag, harness, where.channel, party)
        detail = select(flags.c.detail).where(flags.c.exchange_id == example, flags.c.flag == flag)
        evidence = full_stop(connection.execute(detail).scalar_one())
        found.append(
            Fault(where, flag, blame, number, totals[where], 1, example, evidence, fix, is_cause=False)
        )
    return found


def _tools_left_out(connection: Connection, filters: Filters) -> str:
    query = select(func.count(), func.max(flags.c.detail)).join_from(
        flags, E.id.table, flags.c.exchange_id == E.id
    )
    chosen = passing(filters) & (E.counted == 1) & (flags.c.flag == FlagName.TOOLS_LEFT_OUT.value)
    number, detail = connection.execute(query.where(chosen)).one()
    what = detail or "the channel left out tools that only the server can run"
    return f"In {count(number, 'request')}, {what}."


def _tool_errors(connection: Connection, filters: Filters) -> int | None:
    chosen: ColumnElement[bool] = exists().where(
        E.id == calls.c.exchange_id, passing(filters), E.counted == 1
    )
    if filters.runs or filters.since_us:  # which have an index
        chosen = calls.c.exchange_id.in_(select(E.id).where(passing(filters), E.counted == 1))
    if not connection.scalar(select(calls.c.exchange_id).where(calls.c.result.is_not(None), chosen).limit(1)):
        return None
    return connection.scalar(
        select(func.count()).where(calls.c.result == "error", calls.c.fault.is_(None), chosen)
    )


def _add_flags(connection: Connection, grouping: Grouping, groups: dict[GroupKey, Group]) -> None:
    query = grouping.query([flags.c.flag], func.count()).join(flags, flags.c.exchange_id == E.id)
    for *key, flag, number in connection.execute(query.where(E.counted == 1).order_by(flags.c.flag)):
        groups[tuple(key)].flags[flag] = number


def _scored(
    connection: Connection, by: list[str], filters: Filters, rule: str
) -> tuple[dict[GroupKey, list[Scored]], dict[str, str]]:
    """Each group's scored turns, and the case of each episode that has any.

    The views of one original are not independent, so they count as repeats of one case.
    """
    suffix, counts, cases = "_bfcl" if rule == "bfcl" else "", Counter[tuple[Any, ...]](), dict[str, str]()
    if connection.scalar(select(scores.c.exchange_id).limit(1)):
        family = ["suite", "tag:pair"] if has_views(connection) else []
        grouping, size = Grouping([*by, *family], filters), len(by)
        results = (scores.c[name] for name in ("expects_call", "correct" + suffix, "failed_stage" + suffix))
        query = grouping.rows(*grouping.labelled(), E.episode_id, scores.c.case_key, *results)
        rows = connection.execute(query.where(is_gold_turn(connection, filters)))
        for *key, episode_id, case, expects, correct, stage in map(tuple, rows):
            unit = f"{key[-2]}/{key[-1]}" if family and key[-1] else case
            cases[episode_id] = min(unit, cases.get(episode_id, unit))
            counts[tuple(key[:size]), unit, expects, correct, stage] += 1
    found = defaultdict(list)
    for (key, unit, expects, correct, stage), turns in counts.items():
        found[key].append(Scored(unit, expects, None if correct is None else bool(correct), stage, turns))
    return found, cases


def _add_stress(
    connection: Connection,
    report: Report,
    groups: dict[GroupKey, Group],
    filters: Filters,
    rules: Scorecard | None,
) -> None:
    turns = case_turns(connection, report.by, filters, report.rule) if rules or has_views(connection) else {}
    tasks = task_rows(connection, report.by, filters)
    rewarded = select(E.episode_id, rewards.c.reward).join(rewards, rewards.c.episode_id == E.episode_id)
    earned = {row[0]: row[1] for row in connection.execute(rewarded.where(passing(filters)))} if rules else {}
    for key, group in groups.items():
        group.pollution = pollution_of(turns.get(key, []), report.ci)
        group.tasks = tasks_of(tasks[key], report.ci) if key in tasks else None
        if rules:
            group.scorecard = scorecard_of(turns.get(key, []), tasks.get(key, []), earned, rules, report.ci)


def _rewards(connection: Connection, grouping: Grouping) -> dict[GroupKey, dict[str, list[float]]]:
    """Each group's rewards, by task. An episode with no task is one of its own."""
    found: dict[GroupKey, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    if connection.scalar(select(rewards.c.episode_id).limit(1)):
        query = grouping.query([E.episode_id, rewards.c.task, rewards.c.reward])
        joined = query.join(rewards, rewards.c.episode_id == E.episode_id).where(E.counted == 1)
        for *key, episode_id, task, reward in connection.execute(joined):
            found[tuple(key)][task or episode_id].append(reward)
    return found


def _add_scored_runs(
    connection: Connection, by: list[str], filters: Filters, groups: dict[GroupKey, Group]
) -> None:
    scored = {key: group for key, group in groups.items() if group.accuracy or group.rewarded}
    if all(len(group.runs) == 1 for group in scored.values()):
        for group in scored.values():
            group.scored_runs = group.runs
        return
    query = Grouping(by, filters).query([E.run], with_gold=True).where(E.counted == 1)
    for has_score in (
        is_gold_turn(connection, filters),
        *(E.episode_id.in_(select(table.alias().c.episode_id)) for table in (rewards, task_results)),
    ):
        for *key, run in connection.execute(query.where(has_score)):
            group = groups[tuple(key)]
            group.scored_runs = sorted({*group.scored_runs, run or NONE})


def _with_replays_apart(connection: Connection, by: list[str], filters: Filters) -> list[str]:
    """The keys to group by, with `replay` if there are replays.

    A replay is no new evidence about the harness's traffic, so it never shares a group with that.
    """
    if {"run", "replay"}.intersection(by) or len(filters.runs) == 1:
        return by
    replayed = select(E.id).where(passing(filters), E.replay_of.is_not(None)).limit(1)
    return [*by, "replay"] if connection.scalar(replayed) else by


def build_report(
    database: Database,
    filters: Filters,
    by: list[str],
    rule: str,
    ci: str,
    scorecard: Scorecard | None = None,
    whole: Filters | None = None,
) -> Report:
    """`whole` is what was asked for, if `filters` has been cut down to the latest traffic."""
    with database.reading() as connection:
        by = _with_replays_apart(connection, by, filters)
        grouping = Grouping(by, filters)
        # First, since it leaves the interpreter free for a caller that is still importing.
        scored_turns, scored_cases = _scored(connection, by, filters, rule)
        tallies = tallies_of(connection, grouping)
        cases = cases_by_episode(connection, filters, has_replays=any(one.setup.replay for one in tallies))
        units = seeds_by_episode(connection) if rule == "paper" else cases | scored_cases
        groups = groups_of(tallies, by, Counting(rule, ci, units, partial(_episode_name, connection)))
        _add_flags(connection, grouping, groups)
        for key, scored in scored_turns.items():
            groups[key].accuracy = accuracy_of(scored, ci)
        for key, by_task in _rewards(connection, grouping).items():
            groups[key].success = success_of(by_task, ci)
        faults = faults_of(tallies, partial(_evidence_and_fixes, connection))
        faults = _with_avoided(connection, filters, faults, totals_of(tallies))
        if any(FLAGS[name].own_finding for group in groups.values() for name in group.flags if name in FLAGS):
            faults += _side_faults(connection, filters, totals_of(tallies))
        answers = [*turn_answers(connection, filters, rule)] if scored_turns else []
        answers += task_answers(connection, filters) if any(one.success for one in groups.values()) else ()
        incidents = incidents_in(connection, whole or filters)
        findings = findings_of(faults, rule, wrong_answers(answers))
        findings = with_sightings(connection, findings, whole or filters, incidents)
        report = Report(
            by,
            rule,
            ci,
            list(groups.values()),
            findings,
            left_out_of(tallies),
            gaps_in(connection, filters),
            filters,
            turns_by_setup=totals_of(tally for tally in tallies if tally.kind.is_turn),
            tool_errors=_tool_errors(connection, filters),
            costs=costs_of(connection, filters),
            incidents=incidents,
            is_by_seed=rule == "paper"
            and bool(tallies)
            and all(units.keys() >= one.by_episode.keys() for one in tallies),
            scorecard_rules=scorecard,
            unknown_runs=unknown_runs(connection, filters.runs),
        )
        if any(FlagName.TOOLS_LEFT_OUT in group.flags for group in groups.values()):
            report.tools_left_out = _tools_left_out(connection, filters)
        _add_stress(connection, report, groups, filters, scorecard)
        _add_scored_runs(connection, by, filters, groups)
    return report
