from functools import partial
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import BAD_INPUT, sent
from toolglass.cli.options import Format
from toolglass.cli.progress import TERMINAL
from toolglass.errors import ToolglassError
from toolglass.util import defaults


def replay(
    source: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run, or a group such as model=granite,channel=native."),
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="The same as RUN.")] = None,
    upstream: options.Targets = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Ask this model. Repeatable.")
    ] = None,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Use this channel. Repeatable.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The new run's name.  [default: RUN+what changed]"),
    ] = None,
    since: options.Since = None,
    repeats: Annotated[
        int, typer.Option(min=1, max=10_000, help="How often to send each request.")
    ] = defaults.REPEATS,
    concurrency: options.Concurrency = defaults.CONCURRENCY,
    witness: options.WitnessOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the requests, and send none.")] = False,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop as soon as the difference in --rate is shown.")
    ] = False,
    rate: options.RateOption = None,
    margin: options.Margin = defaults.MARGIN,
    budget: Annotated[
        str | None,
        typer.Option(metavar="N|P%", help="Replay only this many episodes or cases, from every group."),
    ] = None,
    strata: options.Strata = defaults.STRATA,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the shuffled order.")] = defaults.SEED,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Send recorded requests again, to other models, channels or upstreams, and compare. No tool is executed.

    What is not given stays as it was recorded. The same command again resumes the replay.
    """
    from toolglass.cli.output import print_rows
    from toolglass.cli.views.compare import print_comparisons

    def show(result: "toolglass.ReplayResult") -> None:
        if dry_run:
            counts = [[one.name, one.requests, one.answered_before] for one in result.runs]
            print_rows(["run", "requests", "answered_before"], counts, output)
        elif found := [one.comparison for one in result.runs if one.comparison]:
            print_comparisons(found, output, {"replays": [one.as_json() for one in found]})

    if (source is None) == (run is None):
        raise ToolglassError("give the run to replay, once: toolglass replay RUN")
    operation = partial(
        toolglass.open(db, config=config).replay,
        source or run or "",
        upstream=upstream,
        model=model,
        channel=channel,
        name=name,
        since=since,
        repeats=repeats,
        concurrency=concurrency,
        witness=witness,
        dry_run=dry_run,
        until_decided=until_decided,
        rate=rate,
        margin=margin,
        budget=budget,
        strata=strata,
        seed=seed,
        monitor=TERMINAL,
    )
    if sent(operation, show, lambda _: "give the same command again.").skipped and not dry_run:
        raise typer.Exit(BAD_INPUT)
