"""Lays a report out: for an 80-column terminal, as Markdown, and as rows."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from toolglass.analysis.reports import channels
from toolglass.analysis.reports.accuracy import Balanced, CaseRate, Success
from toolglass.analysis.reports.findings import Finding
from toolglass.analysis.reports.rates import RATES, Rate
from toolglass.analysis.reports.report import Group, Report
from toolglass.analysis.reports.tasks import TASK_RATES
from toolglass.analysis.reports.wording import (
    gold_lines,
    listed,
    mean_cell,
    method_of,
    pooled_cell,
    size_of,
    title_of,
)
from toolglass.cli.options import Format
from toolglass.cli.output import markdown, print_rows, say, wrapped
from toolglass.util.clock import SHORT_ID
from toolglass.util.jsonout import as_json
from toolglass.util.text import clip
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import NAMES

_LABEL, _CELL = 12, 17
_COUNTS = ("episodes", "turns", "attempts", "produced", "calls", "undecided_prose")
_BLAME_STYLES = {"stack": "red", "model": "yellow", "harness": "cyan"}


def _row(label: str, cells: Iterable[str]) -> str:
    return (f"  {label}".ljust(_LABEL) + "".join(f"{cell} ".ljust(_CELL) for cell in cells)).rstrip()


def _line(label: str, text: str, style: str = "") -> None:
    say(wrapped(text, f"  {label}".ljust(_LABEL)), style)


def _print_group(group: Group) -> None:
    say(wrapped(title_of(group), rest="  "), "bold")
    say(_row("mean", (mean_cell(group, name) for name in RATES)))
    if group.produced:
        say(_row("pooled", (pooled_cell(group.rates[name]) for name in RATES)), "dim")
    _line("from", size_of(group), "dim")
    _line("outcomes", listed(group.outcomes))
    if group.flags:
        _line("flags", listed(group.flags), "red")
    for label, text in gold_lines(group):
        _line(label, text)
    for warning in group.warnings:
        _line("warning", warning, "yellow")


def _print_finding(number: int, finding: Finding) -> None:
    first = f"{number:>2}. "
    indent = " " * len(first)
    say(wrapped(finding.message, first), _BLAME_STYLES.get(finding.blame, ""))
    if finding.evidence:
        say(wrapped(f"For example: {finding.evidence}", indent))
    if finding.fix:
        say(wrapped(f"Fix: {finding.fix}", indent))
    say(f"{indent}Blame: {finding.blame}. See: toolglass show {finding.example_id[-SHORT_ID:]}", "dim")


def _side_by_side(report: Report) -> Iterator[tuple[str, dict[str, str], str]]:
    """Each compared set-up's title, its cells by channel, and the verdict."""
    for comparison in report.comparisons():
        groups = [group for group in report.groups if comparison.key.items() <= group.key.items()]
        cells = {group.key["channel"] or "": mean_cell(group, channels.RATE) for group in groups}
        yield title_of(groups[0], without="channel"), cells, comparison.verdict


def _print_channels(report: Report) -> None:
    for number, (title, cells, verdict) in enumerate(_side_by_side(report)):
        if not number:
            say(f"Channels side by side: {channels.RATE}", "bold")
        say(wrapped(title, rest="  "), "bold")
        names = list(cells)
        for start in range(0, len(names), len(RATES)):
            shown = names[start : start + len(RATES)]
            say(_row("", (clip(name, _CELL - 1) for name in shown)), "dim")
            say(_row("", map(cells.__getitem__, shown)))
        _line("", verdict)
        say()


def _print_for_terminal(report: Report) -> None:
    if report.groups:
        say(_row("", (name.replace("_", " ") for name in RATES)), "bold")
    for group in report.groups:
        _print_group(group)
        say()
    _print_channels(report)
    if report.groups:
        say("Findings" if report.findings else "No faults were found.", "bold")
        for number, finding in enumerate(report.findings, 1):
            _print_finding(number, finding)
        say()
        say(wrapped(method_of(report)), "dim")
    for caution in report.notes():
        say(wrapped(caution))


def _print_markdown(report: Report) -> None:
    def cell(group: Group, name: str) -> str:
        rate, mean = group.rates[name], mean_cell(group, name).replace("[", "(").replace("]", ")")
        return f"{mean}, {rate.hits}/{rate.n}" if rate and group.produced else mean

    rows = [
        [
            title_of(group),
            group.episodes,
            *(cell(group, name) for name in RATES),
            listed(group.outcomes),
            listed(group.flags),
        ]
        for group in report.groups
    ]
    print_rows(
        ["group", "episodes", *(name.replace("_", " ") for name in RATES), "outcomes", "flags"],
        rows,
        Format.MD,
    )
    for group in report.groups:
        if lines := "; ".join(f"{label} {text}".strip() for label, text in gold_lines(group)):
            print("\n" + markdown(f"{title_of(group)}: {lines}"))
    for title, _, verdict in _side_by_side(report):
        print("\n" + markdown(f"{title}, by {channels.RATE}: {verdict}"))
    if report.findings:
        print()
    for number, finding in enumerate(report.findings, 1):
        # A fix is Toolglass's own wording, and already Markdown.
        fix = f" **Fix:** {finding.fix}" if finding.fix else ""
        see = markdown(f"See: toolglass show {finding.example_id[-SHORT_ID:]}")
        print(f"{number}. {markdown(finding.message)}{fix} **Blame:** {finding.blame}. {see}")
    warnings = [f"{title_of(group)}: {warning}" for group in report.groups for warning in group.warnings]
    for caution in (method_of(report), *warnings, *report.notes()):
        print("\n" + markdown(caution))


def _print_csv(report: Report) -> None:
    shapes: dict[str, Any] = dict.fromkeys(RATES, Rate)
    shapes |= {"tcr": CaseRate, "ocr": CaseRate, "bta": Balanced, "success": Success}
    shapes |= dict.fromkeys(("flip_rate", *TASK_RATES), Rate)
    parts = [(name, part.name) for name, shape in shapes.items() for part in fields(shape)]
    columns = [*report.by, *_COUNTS, *(f"{name}_{part}" for name, part in parts), *NAMES, *FLAGS]
    rows = (
        [
            *group.key.values(),
            *(getattr(group, name) for name in _COUNTS),
            *((rates.get(name) or {}).get(part) for name, part in parts),
            *(group.outcomes.get(name, 0) for name in NAMES),
            *(group.flags.get(name, 0) for name in FLAGS),
        ]
        for group in report.groups
        for rates in [group.all_rates()]
    )
    print_rows(columns, rows, Format.CSV)


def print_report(report: Report, output: Format) -> None:
    if output is Format.JSON:
        print(as_json(report.as_json()))
    elif output is Format.CSV:
        _print_csv(report)
    elif output is Format.MD:
        _print_markdown(report)
    else:
        _print_for_terminal(report)
