"""Lays a report out: for an 80-column terminal, as Markdown, and as rows."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from itertools import chain
from typing import Any

from toolglass.analysis.reports import channels
from toolglass.analysis.reports.accuracy import Balanced, CaseRate, Success
from toolglass.analysis.reports.merging import merged
from toolglass.analysis.reports.rates import RATES, Rate
from toolglass.analysis.reports.report import Group, Report
from toolglass.analysis.reports.table import report_table
from toolglass.analysis.reports.tasks import TASK_RATES
from toolglass.analysis.reports.wording import (
    gold_lines,
    listed,
    mean_cell,
    method_of,
    pooled_cell,
    score_rates,
    size_of,
    title_of,
)
from toolglass.analysis.stats.format import with_interval
from toolglass.cli.options import Format, TableFormat
from toolglass.cli.output import markdown, print_rows, say, wrapped
from toolglass.cli.views.summary import Line, finding_lines, summary_lines
from toolglass.cli.views.table import print_table
from toolglass.errors import ToolglassError
from toolglass.util.clock import SHORT_ID
from toolglass.util.jsonout import as_json
from toolglass.util.text import clip, count
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import NAMES

_LABEL, _CELL = 12, 17
_COUNTS = ("episodes", "turns", "attempts", "produced", "calls", "undecided_prose")
_SCREEN, _FOR_RATES = 42, 10  # lines
_BLANK = "", ""


def _row(label: str, cells: Iterable[str]) -> str:
    return (f"  {label}".ljust(_LABEL) + "".join(f"{cell} ".ljust(_CELL) for cell in cells)).rstrip()


def _line(label: str, text: str, style: str = "") -> Line:
    return wrapped(text, f"  {label}".ljust(_LABEL)), style


def _rate_lines(group: Group, names: Sequence[str], *, in_brief: bool) -> Iterator[Line]:
    if len(names) == 1:
        yield _line(names[0], _with_its_count(group, names[0]))
        return
    yield _row("mean", (mean_cell(group, name) for name in names)), ""
    if group.produced and not in_brief:
        yield _row("pooled", (pooled_cell(group.rates[name]) for name in names)), "dim"


def _with_its_count(group: Group, name: str) -> str:
    if (rate := group.rates[name]) is None:
        return "undefined: no turn had a call or failed" if name == "delivered" else mean_cell(group, name)
    if not group.produced:
        return f"{rate.hits:,} of {count(rate.n, 'turn')}"
    return f"{with_interval(rate)}, {rate.hits:,} of {count(rate.n, 'turn')}"


def _group_lines(group: Group, names: Sequence[str], *, in_brief: bool) -> Iterator[Line]:
    yield wrapped(title_of(group), rest="  "), "bold"
    yield from _rate_lines(group, names, in_brief=in_brief)
    if in_brief:
        if scores := [f"{name} {with_interval(rate)}" for name, rate in score_rates(group).items()]:
            yield _line("scores", ", ".join(scores))
        return
    yield _line("from", size_of(group), "dim")
    yield _line("outcomes", listed(group.outcomes))
    if group.flags:
        yield _line("flags", listed(group.flags), "red")
    yield from (_line(label, text) for label, text in gold_lines(group))
    if "fidelity" in names:
        yield from (_line("warning", warning, "yellow") for warning in group.warnings)
    yield _BLANK


def _side_by_side(report: Report) -> Iterator[tuple[str, dict[str, str], str]]:
    """Each compared set-up's title, its cells by channel, and the verdict."""
    for comparison in report.comparisons():
        groups = [group for group in report.groups if comparison.key.items() <= group.key.items()]
        cells = {group.key["channel"] or "": mean_cell(group, channels.RATE) for group in groups}
        yield title_of(groups[0], without="channel"), cells, comparison.verdict


def _channel_lines(report: Report) -> Iterator[Line]:
    for number, (title, cells, verdict) in enumerate(_side_by_side(report)):
        if not number:
            yield f"Channels side by side: {channels.RATE}", "bold"
        yield wrapped(title, rest="  "), "bold"
        names = list(cells)
        for start in range(0, len(names), len(RATES)):
            shown = names[start : start + len(RATES)]
            yield _row("", (clip(name, _CELL - 1) for name in shown)), "dim"
            yield _row("", map(cells.__getitem__, shown)), ""
        yield _line("", verdict)
        yield _BLANK


def _height(lines: Iterable[Line]) -> int:
    return sum(text.count("\n") + 1 for text, _ in lines)


def _fitting(blocks: Iterable[list[Line]], room: int) -> list[list[Line]]:
    """The first block, and as many more as there is room for."""
    taken: list[list[Line]] = []
    for block in blocks:
        room -= _height(block)
        if taken and room < 0:
            break
        taken.append(block)
    return taken


def _findings_part(report: Report, room: int, *, full: bool) -> tuple[list[Line], int]:
    """Its lines, and how many findings are left out."""
    found, fix = merged(report.findings), report.summary.fix
    blocks = (list(finding_lines(n, one, fix, full=full)) for n, one in enumerate(found, 1))
    shown = _fitting(blocks, room)
    return [("Findings", "bold"), *chain(*shown), _BLANK] if shown else [], len(found) - len(shown)


def _rates_part(report: Report, names: Sequence[str], room: int) -> tuple[list[Line], int]:
    """Its lines, and how many groups are left out."""
    heading = [(_row("", (name.replace("_", " ") for name in names)), "bold")] if len(names) > 1 else []
    shown = _fitting((list(_group_lines(group, names, in_brief=False)) for group in report.groups), room)
    if len(shown) < len(report.groups):
        shown = [
            *_fitting((list(_group_lines(group, names, in_brief=True)) for group in report.groups), room)
        ]
        shown[-1].append(_BLANK)
    return [*heading, *chain(*shown)], len(report.groups) - len(shown)


def _terminal_lines(report: Report, names: Sequence[str], *, full: bool) -> list[Line]:
    """The answer, the findings and the rates. Unless `full`, as much of them as fills about a screen."""
    lines, room = list(summary_lines(report)), sys.maxsize if full else _SCREEN
    if not report.groups:
        return lines + [
            (wrapped(note), "") for note in report.other_notes() if note != report.summary.headline
        ]
    lines.append(_BLANK)
    findings, more_findings = _findings_part(report, room - _height(lines) - _FOR_RATES, full=full)
    rates, more_groups = _rates_part(report, names, max(room - _height(lines + findings), _FOR_RATES))
    lines += findings + rates
    left_out = [
        count(n, f"more {noun}") for n, noun in ((more_findings, "finding"), (more_groups, "group")) if n
    ]
    notes = [(wrapped(method_of(report)), "dim"), *((wrapped(note), "") for note in report.other_notes())]
    for name, part in (("the channels side by side", list(_channel_lines(report))), ("the notes", notes)):
        if _height(lines + part) <= room:
            lines += part
        elif part:
            left_out.append(name)
    if left_out:
        key = "In brackets are 95% confidence intervals. " if "the notes" in left_out else ""
        lines.append((wrapped(f"{key}`report --full` adds {', '.join(left_out)}, and all details."), "dim"))
    return lines


def _print_markdown(report: Report, names: Sequence[str]) -> None:
    def cell(group: Group, name: str) -> str:
        rate, mean = group.rates[name], mean_cell(group, name).replace("[", "(").replace("]", ")")
        return f"{mean}, {rate.hits}/{rate.n}" if rate and group.produced else mean

    summary = report.summary
    # A fix is Toolglass's own wording, and already Markdown.
    said = [f"**{markdown(summary.headline)}**", *map(markdown, (*summary.details, *report.gap_notes()))]
    said += [f"What to do: {summary.fix}"] if summary.fix else []
    print(" ".join([*said, markdown(summary.not_checked or "")]).strip() + "\n")
    for number, one in enumerate(merged(report.findings), 1):
        fix = f" **Fix:** {one.worst.fix}" if one.worst.fix else ""
        what = markdown(f"{one.message} {one.when}".strip())
        see = markdown(f"See: toolglass show {one.worst.example_id[-SHORT_ID:]}")
        print(f"{number}. {what}{fix} **Blame:** {one.worst.blame}. {see}")
    if report.findings:
        print()
    rows = [
        [
            title_of(group),
            group.episodes,
            *(cell(group, name) for name in names),
            listed(group.outcomes),
            listed(group.flags),
        ]
        for group in report.groups
    ]
    print_rows(
        ["group", "episodes", *(name.replace("_", " ") for name in names), "outcomes", "flags"],
        rows,
        Format.MD,
    )
    for group in report.groups:
        if lines := "; ".join(f"{label} {text}".strip() for label, text in gold_lines(group)):
            print("\n" + markdown(f"{title_of(group)}: {lines}"))
    for title, _, verdict in _side_by_side(report):
        print("\n" + markdown(f"{title}, by {channels.RATE}: {verdict}"))
    warnings = [f"{title_of(group)}: {warning}" for group in report.groups for warning in group.warnings]
    for caution in (method_of(report), *(warnings if "fidelity" in names else ()), *report.other_notes()):
        print("\n" + markdown(caution))


def _print_csv(report: Report) -> None:
    shapes: dict[str, Any] = dict.fromkeys(RATES, Rate)
    shapes |= {"tcr": CaseRate, "ocr": CaseRate, "bta": Balanced, "success": Success}
    shapes |= dict.fromkeys(("flip_rate", *TASK_RATES), Rate)
    parts = [(name, part.name) for name, shape in shapes.items() for part in fields(shape)]
    last = [one for one in parts if one[0] == "recovery"]  # programs read the earlier columns by position
    parts = parts[: -len(last)]
    columns = [*report.by, *_COUNTS, *map("_".join, parts), *NAMES, *FLAGS, "failed", *map("_".join, last)]
    rows = (
        [
            *group.key.values(),
            *(getattr(group, name) for name in _COUNTS),
            *((rates.get(name) or {}).get(part) for name, part in parts),
            *(group.outcomes.get(name, 0) for name in NAMES),
            *(group.flags.get(name, 0) for name in FLAGS),
            group.failed,
            *((rates.get(name) or {}).get(part) for name, part in last),
        ]
        for group in report.groups
        for rates in [group.all_rates()]
    )
    print_rows(columns, rows, Format.CSV)


def print_report(report: Report, output: TableFormat, *, full: bool = False, all_rates: bool = False) -> None:
    names = RATES if all_rates or full else (report.leading_rate,)
    is_a_table = report.groups and (report.pivot or report.rates or output is TableFormat.LATEX)
    if output is TableFormat.JSON:
        print(as_json(report.as_json() | ({"table": asdict(report_table(report))} if is_a_table else {})))
    elif is_a_table:
        print_table(report_table(report), output)
    elif output is TableFormat.LATEX:
        raise ToolglassError(report.summary.headline)
    elif output is TableFormat.CSV:
        _print_csv(report)
    elif output is TableFormat.MD:
        _print_markdown(report, names)
    else:
        for text, style in _terminal_lines(report, names, full=full):
            say(text, style)
