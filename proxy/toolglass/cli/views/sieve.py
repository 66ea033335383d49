"""Lays out the error sieve."""

from toolglass.analysis.reports.report import Report
from toolglass.analysis.reports.tasks import TASK_STAGES
from toolglass.analysis.reports.wording import funnels, title_of
from toolglass.analysis.scoring.turn import STAGES
from toolglass.analysis.stats.format import points
from toolglass.cli.options import Format
from toolglass.cli.output import print_rows, say, wrapped
from toolglass.cli.progress import note

_BAR = 30


def _print_funnel(title: str, funnel: dict[str, int]) -> None:
    total, *passed = funnel.values()
    if not total:
        return
    say(f"  {title}", "dim")
    for stage, before, after in zip(list(funnel)[1:], funnel.values(), passed, strict=False):
        bar = "█" * round(_BAR * after / total)
        lost = f"  -{before - after:,}" if after < before else ""
        numbers = f"{after:>7,} {points(after / total):>4}%"
        say(f"    {stage.replace('_', ' '):<21}{numbers} {bar:<{_BAR}}{lost}".rstrip())


def print_sieve(report: Report, output: Format) -> None:
    scored = [group for group in report.groups if group.accuracy or group.tasks]
    if not scored:
        note("No turn has gold, so there is no sieve. `toolglass run` and `toolglass label` attach it.")
    if output is Format.TABLE:
        for group in scored:
            say(wrapped(title_of(group), rest="  "), "bold")
            for title, funnel, _ in funnels(group):
                _print_funnel(title, funnel)
            say()
        return
    of_turns = ["turns", *STAGES, "no_call_turns", "no_call_served", "held_back"]
    of_tasks = ["tasks", *(f"tasks_{stage}" for stage in TASK_STAGES)]
    rows = (
        [
            *group.key.values(),
            *([*turns.sieve.values(), *turns.restraint.values()] if turns else [None] * len(of_turns)),
            *([tasks.episodes, *tasks.sieve.values()] if tasks else [None] * len(of_tasks)),
        ]
        for group in scored
        for turns, tasks in [(group.accuracy, group.tasks)]
    )
    print_rows([*report.by, *of_turns, *of_tasks], rows, output)
