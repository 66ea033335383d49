"""Lays out the error sieve."""

from toolglass.analysis.report import Report
from toolglass.analysis.scoring import STAGES
from toolglass.analysis.wording import points
from toolglass.cli.options import Format
from toolglass.cli.output import print_rows, say, wrapped
from toolglass.cli.progress import note
from toolglass.cli.report_words import title_of
from toolglass.text import count

_BAR = 30


def _print_funnel(title: str, funnel: dict[str, int]) -> None:
    total, *passed = funnel.values()
    if not total:
        return
    say(f"  {count(total, 'turn')} wanted {title}", "dim")
    for stage, before, after in zip(list(funnel)[1:], funnel.values(), passed, strict=False):
        bar, lost = "█" * round(_BAR * after / total), f"  -{before - after:,}" * (after < before)
        numbers = f"{after:>7,} {points(after / total):>4}%"
        say(f"    {stage.replace('_', ' '):<21}{numbers} {bar:<{_BAR}}{lost}".rstrip())


def print_sieve(report: Report, output: Format) -> None:
    scored = [(group, group.accuracy) for group in report.groups if group.accuracy]
    if not scored:
        note("No turn has gold, so there is no sieve. `toolglass run` and `toolglass label` attach it.")
    if output is Format.TABLE:
        for group, accuracy in scored:
            say(wrapped(title_of(group), rest="  "), "bold")
            _print_funnel("a call", accuracy.sieve)
            _print_funnel("no call", accuracy.restraint)
            say()
    else:
        columns = [*report.by, "turns", *STAGES, "no_call_turns", "no_call_served", "held_back"]
        rows = (
            [*group.key.values(), *found.sieve.values(), *found.restraint.values()] for group, found in scored
        )
        print_rows(columns, rows, output)
