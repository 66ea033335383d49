"""`run`: sends suites to every combination of model, channel and upstream, and scores the replies."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.chart import report_chart
from toolglass.analysis.reports.report import Report
from toolglass.analysis.stats.format import points, with_interval
from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.api.blocking import run_blocking
from toolglass.api.connect import migrated, settings_from
from toolglass.api.figures import check_figure, write_figure
from toolglass.api.own_tools import OwnTools, own_tools
from toolglass.api.report import Rule, report_of
from toolglass.api.sending import checked_name, send
from toolglass.config.settings import Settings
from toolglass.errors import IncompleteError, Interrupted, Option, ToolglassError
from toolglass.experiments.client.targets import targets_of
from toolglass.experiments.own_tools.live_calls import LiveTools
from toolglass.experiments.run.jobs import Job, RunState
from toolglass.experiments.run.matrix import Matrix, served_targets
from toolglass.experiments.run.plan import PAPER, Plan, load_plan
from toolglass.experiments.run.suites import load_suites
from toolglass.store.db.database import Database
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath, flattened
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore
from toolglass.util.text import count, first_few


class PlannedRequests(NamedTuple):
    """How much a run sends to one set-up."""

    upstream: str
    model: str
    channel: str
    requests_at_most: int
    of_them_screening: int


@dataclass(slots=True)
class RunResult:
    """A run: its name, how much it sends, and its report."""

    name: str
    planned: list[PlannedRequests]
    bad_lines: list[BadLine]
    report: Report | None = None
    """None for a dry run, and for one that was stopped or that no upstream answered."""


def _planned(matrix: Matrix) -> list[PlannedRequests]:
    screening = matrix.screening_jobs
    return [
        PlannedRequests(
            target.upstream,
            target.model,
            target.channel,
            matrix.requests(jobs),
            matrix.requests([job for job in screening if job.target == target]),
        )
        for target, jobs in matrix.jobs.items()
    ]


def _announcement(matrix: Matrix, waiting: Sequence[Job]) -> str:
    screening, done = matrix.screening_jobs, len(matrix.planned_jobs) - len(waiting)
    size = f"{count(matrix.requests(waiting), 'request')} for {count(len(matrix.items), 'case')}"
    if screening or any(job.item.task for job in waiting):
        size = f"at most {size}"
    if len(matrix.jobs) > 1:
        size += f" on {len(matrix.jobs)} set-ups"
    if done:
        size += f"; {done:,} more were answered before"
    elif screening:
        size += f", {matrix.requests(screening):,} of them for screening"
    return f"Run {matrix.name}: {size}."


def _savings(matrix: Matrix) -> Iterator[str]:
    for target, rate in matrix.screened.items():
        fate = "was dropped, so its rates are of the sample alone" if target in matrix.dropped else "went on"
        yield f"Screening: {target} was right in {with_interval(rate)}, and {fate}."
    if (saved := matrix.unsampled - len(matrix.planned_jobs)) or matrix.screened:
        share = points(saved / matrix.unsampled)
        yield f"Sampling and screening saved {saved:,} of {count(matrix.unsampled, 'episode')} ({share}%)."


def _live_tools(plan: Plan, own: OwnTools, matrix: Matrix, monitor: Monitor) -> LiveTools | None:
    """None if the run has no task for the server."""
    names = [spec["function"]["name"] for spec in own.specs]
    if unknown := [name for name in plan.allow if name not in names]:
        raise ToolglassError(
            Option("allow"), f" {unknown[0]!r} is not a tool of the server: {first_few(names, 30)}"
        )
    if not (plan.mcp and any(item.case.answers for item in matrix.items)):
        return None
    allowed = own.read_only.union(plan.allow)
    if barred := [name for name in names if name not in allowed]:
        monitor.note(
            f"These tools are offered but never run, since the server does not mark them read-only: "
            f"{first_few(barred, 30)}. To run one, name it with {monitor.spell(Option('allow'))}."
        )
    return LiveTools(
        plan.mcp, allowed, plan.call_timeout, plan.max_result_chars, plan.inject_errors, monitor.note
    )


def _closing_report(
    matrix: Matrix, plan: Plan, rule: Rule | None, figure: FilePath | None, database: Database
) -> Report:
    by = ["suite", "model", "stack", "channel"] if plan.is_the_papers else parsing.keys(defaults.BY)
    filters, rule = Filters(runs=[matrix.name]), rule or ("paper" if plan.is_the_papers else defaults.RULE)
    upstreams = {target.upstream for target in matrix.jobs}
    report = report_of(database, filters, [*by, "upstream"] if len(upstreams) > 1 else by, rule)
    if plan.is_the_papers:
        rows = [[group.key[name] for name in by] for group in report.groups]
        if len(upstreams) > 1 and all(rows.count(row) == 1 for row in rows):  # the stack tells them apart
            report = report_of(database, filters, by, rule)
        report.pivot = "channel"
    if figure and report.groups:
        write_figure(report_chart(report), figure)
    return report


def _send(
    matrix: Matrix,
    settings: Settings,
    plan: Plan,
    result: RunResult,
    monitor: Monitor,
    closing_report: Callable[[Database], Report],
) -> None:
    with migrated(settings) as database:
        before = RunState(database, matrix.name)
        waiting = [job for job in matrix.planned_jobs if not before.result(job)]
        if waiting and (changed := before.ran_otherwise(matrix.planned_jobs)):
            problem = (
                f"The run {matrix.name} already holds {changed.item.case.id} with other settings or text, "
                "and its rates would pool both. Give another name with "
            )
            if matrix.live:
                raise ToolglassError(problem, Option("run"))
            monitor.note(f"{problem}{monitor.spell(Option('run'))} to keep them apart.")
        monitor.note(_announcement(matrix, waiting))
        try:
            work, task = partial(matrix.send, database), f"Running {matrix.name}"
            workers = send(settings, database, work, monitor, task, len(waiting), plan.concurrency)
        finally:
            matrix.finish(database)
        if workers.stopping:
            raise Interrupted(result)
        if len(workers.dead) < len(matrix.jobs):
            for line in _savings(matrix):
                monitor.note(line)
            result.report = closing_report(database)
    problems = [f"{target}: {why}" for target, why in workers.dead.items()]
    problems += [matrix.live.gone.rstrip(".")] if matrix.live and matrix.live.gone else []
    if problems:
        resume = ". To resume, add ", Option("run"), f" {matrix.name}"
        raise IncompleteError("; ".join(problems), *resume, result=result)


def run(
    *suites: FilePath | Sequence[FilePath],
    model: OneOrMore | None = None,
    upstream: OneOrMore | None = None,
    channel: OneOrMore | None = None,
    plan: FilePath | None = None,
    run: str | None = None,
    answers: FilePath | None = None,
    limit: int | None = None,
    tag: OneOrMore | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    seed: int | None = None,
    stream: bool | None = None,
    warning_prompt: bool | None = None,
    core: OneOrMore | None = None,
    edge_sample: int | str | None = None,
    screen: int | str | None = None,
    keep: int | None = None,
    tasks: int | None = None,
    task_seed: int | None = None,
    max_turns: int | None = None,
    hops: Sequence[int] | str | None = None,
    pools: Sequence[int | str] | str | None = None,
    tools: FilePath | None = None,
    mcp: str | None = None,
    allow: OneOrMore | None = None,
    call_timeout: float | None = None,
    max_result_chars: int | None = None,
    inject_errors: float | str | None = None,
    witness: bool | None = None,
    dry_run: bool = False,
    rule: Rule | None = None,
    figure: FilePath | None = None,
    db: FilePath | None = None,
    config: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> RunResult:
    """Sends suites to each set-up, records and scores the replies, and reports on them.

    What is None comes from the `plan` file, or has its default. Giving a `run`'s name again resumes it.
    Tasks run on the `mcp` server, which gets calls only of tools that it marks read-only, or in `allow`.
    """
    parsing.check_choice(rule or defaults.RULE, get_args(Rule), "rule")
    check_figure(figure)
    named = flattened(suites)
    if plan is None and named and named[0].endswith(".toml"):
        plan = named.pop(0)
    planned = load_plan(
        Path(plan) if plan else None,
        suites=named or None,
        models=model,
        channels=channel,
        upstreams=upstream,
        run=run,
        answers=answers,
        limit=limit,
        tags=tag,
        repeats=repeats,
        concurrency=concurrency,
        temperature=temperature,
        max_tokens=max_tokens,
        seed=seed,
        stream=stream,
        warning_prompt=warning_prompt,
        core_tools=core,
        edge_sample=edge_sample,
        screen=screen,
        keep=keep,
        tasks=tasks,
        task_seed=task_seed,
        max_turns=max_turns,
        hops=hops,
        pools=pools,
        tools=tools,
        mcp=mcp,
        allow=allow,
        call_timeout=call_timeout,
        max_result_chars=max_result_chars,
        inject_errors=inject_errors,
    )
    settings, targets = targets_of(
        settings_from(config, db, witness=witness), planned.upstreams, planned.models, planned.channels
    )
    bad = {suite: BadLines(suite, monitor) for suite in planned.suites}
    own = own_tools(settings, planned.tools, planned.mcp)
    loaded = load_suites(planned, own.specs, bad.__getitem__, monitor.note)
    stem = PAPER if planned.is_the_papers else loaded[0].name[:100]
    name = checked_name(planned.run or f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}", "run")
    matrix = Matrix(name, planned, settings, run_blocking(served_targets(settings, targets)), loaded)
    matrix.live = _live_tools(planned, own, matrix, monitor)
    result = RunResult(name, _planned(matrix), [line for lines in bad.values() for line in lines.found])
    if not dry_run:
        _send(
            matrix,
            settings,
            planned,
            result,
            monitor,
            partial(_closing_report, matrix, planned, rule, figure),
        )
    return result
