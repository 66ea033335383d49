import time
from functools import partial
from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.cli.report import Rule
from toolglass.errors import ToolglassError


def run(
    suite: Annotated[
        str, typer.Argument(metavar="SUITE", help="A suite, BFCL or When2Call file, or `basics`.")
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help="The model to ask.")],
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The serving stack, or the name of a configured one.")
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="How tools are offered.  [default: native]")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--run", metavar="NAME", help="The run's name. Giving it again resumes the run."),
    ] = None,
    answers: options.Answers = None,
    repeats: Annotated[int, typer.Option(min=1, max=10_000, help="How often to send each case.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="How many requests at once.")] = 4,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many cases.")] = None,
    temperature: Annotated[float | None, typer.Option(min=0, max=100, help="[default: the stack's]")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="[default: the stack's]")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="For the first repeat; the others count on from it.")
    ] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Ask for streamed replies.")] = False,
    rule: Annotated[
        Rule, typer.Option(help="For the closing report. Scores are stored under every rule.")
    ] = Rule.DEFAULT,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Send a suite's cases to a model, record them, and score them against their gold.

    An API key is taken from TOOLGLASS_API_KEY, or else OPENAI_API_KEY.
    """
    from toolglass.cli.progress import Complaints, note
    from toolglass.cli.report_view import print_report
    from toolglass.cli.sending import INTERRUPTED, checked_name, send
    from toolglass.config import load_settings
    from toolglass.experiments.suites import SuiteRun, score_run, suite_path, unfinished
    from toolglass.experiments.targets import targets_of
    from toolglass.store.files import load_suite
    from toolglass.store.filters import Filters
    from toolglass.store.opening import migrated
    from toolglass.store.reporting import build_report
    from toolglass.text import count

    settings, [target] = targets_of(
        load_settings(config, db=db), [upstream] if upstream else [], [model], [channel] if channel else []
    )
    complaints = Complaints(suite)
    cases = load_suite(suite_path(suite), answers, complaints)[:limit]
    name = name or f"{cases[0].suite[:100]}-{time.strftime('%Y%m%d-%H%M%S')}"
    checked_name(name, "--run")
    fields: dict[str, object] = {"temperature": temperature, "max_tokens": max_tokens}
    fields |= {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    suite_run = SuiteRun(name, target, repeats, seed, {k: v for k, v in fields.items() if v is not None})
    jobs = suite_run.jobs(cases, settings)
    with migrated(settings) as database:
        waiting = unfinished(database, name, jobs)
        done = f"; {len(jobs) - len(waiting):,} more were answered before" * (len(waiting) < len(jobs))
        note(f"Run {name}: {count(len(waiting), 'request')} for {count(len(cases), 'case')}{done}.")
        try:
            workers = send(
                settings,
                database,
                partial(suite_run.send, waiting),
                f"Running {name}",
                len(waiting),
                concurrency,
            )
        finally:
            score_run(database, name, jobs)
        for why in workers.dead.values():
            raise ToolglassError(f"{why}. To resume, add --run {name}")
        if workers.stopping:
            note(f"Stopped. To resume, give the same command with --run {name}")
            raise typer.Exit(INTERRUPTED)
        ci = "bootstrap" if rule is Rule.PAPER else "beta"
        print_report(
            build_report(database, Filters(runs=[name]), ["stack", "model", "channel"], rule, ci), output
        )
    if complaints.count:
        note(f"{suite}: skipped {count(complaints.count, 'bad case')}.")
        raise typer.Exit(2)
