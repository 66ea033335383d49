import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from toolglass.cli import options
from toolglass.cli.commands.report import Rule
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    """The plan checks the values, and holds the defaults."""
    return typer.Option(*names, metavar=metavar, help=text)


def run(
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE...",
            help="Suite, BFCL or When2Call files; `basics`; or the tasks `aggregate`, `chain` and `hops`.",
        ),
    ] = None,
    model: Annotated[list[str] | None, _option("The model to ask. Repeatable.", metavar="NAME")] = None,
    upstream: options.Targets = None,
    channel: Annotated[
        list[str] | None, _option("How tools are offered. Repeatable.  [default: native]", metavar="NAME")
    ] = None,
    plan_file: Annotated[
        Path | None, _option("These options as TOML. Flags win over it.", "--plan", metavar="FILE")
    ] = None,
    name: Annotated[
        str | None, _option("The run's name. Giving it again resumes the run.", "--run", metavar="NAME")
    ] = None,
    answers: options.Answers = None,
    limit: options.Limit = None,
    tag: Annotated[
        list[str] | None, _option("Only cases with this tag. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    repeats: Annotated[int | None, _option("How often to send each case.  [default: 1]")] = None,
    concurrency: Annotated[int | None, _option("How many requests at once.  [default: 4]")] = None,
    temperature: Annotated[float | None, _option("[default: the stack's]")] = None,
    max_tokens: Annotated[int | None, _option("[default: the stack's]")] = None,
    seed: Annotated[int | None, _option("For the first repeat; the others count on from it.")] = None,
    stream: Annotated[bool, _option("Ask for streamed replies.", "--stream")] = False,
    core: Annotated[
        list[str] | None,
        _option("Send all cases of this tool, and a sample of the others'. Repeatable.", metavar="TOOL"),
    ] = None,
    edge_sample: Annotated[
        str | None, _option("The size of that sample.  [default: 25%]", metavar="N|P%")
    ] = None,
    screen: Annotated[str | None, _option("Try every set-up on so many cases first.", metavar="N|P%")] = None,
    keep: Annotated[
        int | None, _option("How many set-ups go on from --screen, at least.  [default: 2]")
    ] = None,
    tasks: Annotated[int | None, _option("How many tasks of each kind to generate.  [default: 40]")] = None,
    task_seed: Annotated[int | None, _option("Generates the tasks.  [default: --seed, or 0]")] = None,
    max_turns: Annotated[int | None, _option("A task's turn budget.  [default: 10]")] = None,
    hops: Annotated[
        str | None, _option("The hop counts of `hops`.  [default: 1,2,3,4,5]", metavar="LIST")
    ] = None,
    pools: Annotated[
        str | None, _option("Its tools: `few`, or 8 to 100 narrow ones.  [default: few,20]", metavar="LIST")
    ] = None,
    dry_run: Annotated[bool, _option("Count the requests, and send none.", "--dry-run")] = False,
    rule: Annotated[
        Rule, _option("For the closing report. Scores are stored under every rule.")
    ] = Rule.DEFAULT,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Send suites to every combination of model, channel and upstream, record them, and score them.

    An API key is taken from TOOLGLASS_API_KEY, or else OPENAI_API_KEY.
    """
    import asyncio

    from toolglass.api.connect import migrated
    from toolglass.cli.progress import Complaints, note
    from toolglass.cli.sending import INTERRUPTED, checked_name, send
    from toolglass.cli.views import run as run_view
    from toolglass.cli.views.report import print_report
    from toolglass.config.settings import load_settings
    from toolglass.experiments.client.targets import targets_of
    from toolglass.experiments.run.jobs import RunState
    from toolglass.experiments.run.matrix import Matrix, served_targets
    from toolglass.experiments.run.plan import load_plan
    from toolglass.experiments.run.suites import load_suites
    from toolglass.store.query.filters import Filters
    from toolglass.store.query.report import build_report

    if plan_file is None and suites and suites[0].endswith(".toml"):
        plan_file, suites = Path(suites[0]), suites[1:]
    plan = load_plan(
        plan_file,
        suites=suites or None,
        models=model,
        channels=channel,
        upstreams=upstream,
        run=name,
        answers=answers,
        limit=limit,
        tags=tag,
        repeats=repeats,
        concurrency=concurrency,
        temperature=temperature,
        max_tokens=max_tokens,
        seed=seed,
        stream=stream or None,
        core_tools=core,
        edge_sample=edge_sample,
        screen=screen,
        keep=keep,
        tasks=tasks,
        task_seed=task_seed,
        max_turns=max_turns,
        hops=hops,
        pools=pools,
    )
    settings, targets = targets_of(load_settings(config, db=db), plan.upstreams, plan.models, plan.channels)
    complaints = {suite: Complaints(suite) for suite in plan.suites}
    loaded = load_suites(plan, complaints.__getitem__)
    name = checked_name(plan.run or f"{loaded[0].name[:100]}-{time.strftime('%Y%m%d-%H%M%S')}", "--run")
    matrix = Matrix(name, plan, settings, asyncio.run(served_targets(settings, targets)), loaded)
    if dry_run:
        run_view.print_counts(matrix, output)
        return
    with migrated(settings) as database:
        before = RunState(database, name)
        waiting = [job for job in matrix.planned_jobs if not before.result(job)]
        run_view.announce(matrix, waiting)
        try:
            workers = send(
                settings,
                database,
                partial(matrix.send, database),
                f"Running {name}",
                len(waiting),
                plan.concurrency,
            )
        finally:
            matrix.finish(database)
        if workers.stopping:
            note(f"Stopped. To resume, give the same command with --run {name}")
            raise typer.Exit(INTERRUPTED)
        if len(workers.dead) < len(matrix.jobs):
            run_view.tell_saving(matrix)
            by = [
                "stack",
                "model",
                "channel",
                *["upstream"] * (len({one.upstream for one in matrix.jobs}) > 1),
            ]
            ci = "bootstrap" if rule is Rule.PAPER else "beta"
            print_report(build_report(database, Filters(runs=[name]), by, rule, ci), output)
    if dead := "; ".join(f"{target}: {why}" for target, why in workers.dead.items()):
        raise ToolglassError(f"{dead}. To resume, add --run {name}")
    for found in complaints.values():
        found.finish("case")
