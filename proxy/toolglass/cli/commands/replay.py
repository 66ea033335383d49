from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError
from toolglass.util import parsing

if TYPE_CHECKING:
    from toolglass.experiments.replay.send import Variation


def _name(source: str, given: str | None, variation: "Variation", several: bool) -> str:
    from toolglass.cli.sending import checked_name

    name = given if given and not several else f"{given or source[:120]}+{variation}"[:200].strip()
    if name == source:
        raise ToolglassError("--name is the run that is replayed; give the replay a name of its own")
    return checked_name(name, "--name")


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
    repeats: Annotated[int, typer.Option(min=1, max=10_000, help="How often to send each request.")] = 1,
    concurrency: options.Concurrency = 4,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the requests, and send none.")] = False,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop as soon as the difference in --rate is shown.")
    ] = False,
    rate: options.RateOption = "delivered",
    margin: options.Margin = "0",
    budget: Annotated[
        str | None,
        typer.Option(metavar="N|P%", help="Replay only this many episodes or cases, from every group."),
    ] = None,
    strata: options.Strata = "tag:category",
    seed: Annotated[int, typer.Option(min=0, help="Fixes the shuffled order.")] = 0,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Send recorded requests again, to other models, channels or upstreams, and compare. No tool is executed.

    What is not given stays as it was recorded. The same command again resumes the replay.
    """
    from toolglass.analysis.compare.pairing import TURN_RATES
    from toolglass.analysis.stats.sequential import SequentialTest
    from toolglass.api.connect import existing
    from toolglass.cli.output import print_rows
    from toolglass.cli.progress import note, progress
    from toolglass.cli.sending import INTERRUPTED, send
    from toolglass.cli.views.compare import print_comparisons
    from toolglass.config.settings import load_settings
    from toolglass.experiments.replay.plan import Changes, chosen_units, plan_replay
    from toolglass.experiments.replay.send import Replay, StoppingRule, replay_all
    from toolglass.store.query.comparison import checked_rate, selected_rows
    from toolglass.store.query.selection import Selection
    from toolglass.util.text import count

    if (source is None) == (run is None):
        raise ToolglassError("give the run to replay, once: toolglass replay RUN")
    rate = checked_rate(rate, TURN_RATES if until_decided else (*TURN_RATES, "bta"))
    size, share, selection = (
        parsing.margin(margin),
        options.budget(budget),
        Selection(source or run or "", parsing.moment_us(since)),
    )
    settings = load_settings(config, db=db)
    with existing(settings, writable=not dry_run) as database:
        with database.reading() as connection:
            units = chosen_units(selected_rows(connection, selection, strata), share, seed)
        with progress("Reading", sum(map(len, units))) as advance:
            plan = plan_replay(
                database, settings, units, Changes(upstream or [], model or [], channel or []), advance
            )
        several = len(plan.variations) > 1
        replays = [
            Replay(database, _name(selection.text, name, one, several), plan.units, one, repeats)
            for one in plan.variations
        ]
        for why, number in plan.skipped.items():
            note(f"{count(number, 'request')} cannot be sent again: {why}.")
        if dry_run:
            counts = [[one.name, one.waiting, len(one.sends) - one.waiting] for one in replays]
            print_rows(["run", "requests", "answered_before"], counts, output)
            return
        for one in replays:
            one.stopping_rule = StoppingRule(rate, SequentialTest(size)) if until_decided else None
            before = f"; {len(one.sends) - one.waiting:,} were answered before" * (
                one.waiting < len(one.sends)
            )
            note(f"Run {one.name}: {'at most ' * until_decided}{count(one.waiting, 'request')}{before}.")
        try:
            steps = sum(one.waiting for one in replays)
            workers = send(
                plan.settings, database, partial(replay_all, replays), "Replaying", steps, concurrency
            )
        finally:
            for one in replays:
                one.finish(plan.settings)
        if workers.stopping:
            note("Stopped. To resume, give the same command again.")
            raise typer.Exit(INTERRUPTED)
        alive = [one for one in replays if not any(send.target in workers.dead for send in one.sends)]
        found = [one.compared(selection, rate, size, share, strata) for one in alive]
    if found:
        print_comparisons(found, output, {"replays": [one.as_json() for one in found]})
    for why in workers.dead.values():
        raise ToolglassError(f"{why}. To resume, give the same command again")
    if left := sum(one.waiting for one in replays if not one.decided):
        raise ToolglassError(
            f"{count(left, 'request')} got no answer. To resume, give the same command again"
        )
    raise typer.Exit(2 if plan.skipped else 0)
