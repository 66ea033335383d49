"""Lays a report out: for an 80-column terminal, as Markdown, and as rows."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields

from toolglass.analysis import channels
from toolglass.analysis.findings import Finding, stack_title
from toolglass.analysis.rates import RATES, Rate
from toolglass.analysis.report import Group, Report
from toolglass.classify.outcomes import NAMES
from toolglass.cli.options import Format
from toolglass.cli.output import as_json, markdown, print_rows, say, wrapped
from toolglass.clock import SHORT_ID
from toolglass.text import clip, count

_LABEL, _CELL = 12, 17
_COUNTS = ("episodes", "turns", "attempts", "produced", "calls", "undecided_prose")
_BLAME_STYLES = {"stack": "red", "model": "yellow", "harness": "cyan"}


def _points(value: float) -> str:
    """Only a perfect rate reads 100, and only an empty one 0."""
    rounded = round(100 * value)
    if rounded in (0, 100) and 1e-9 < value < 1 - 1e-9:
        return f"{min(max(100 * value, 0.1), 99.9):.1f}"
    return str(rounded)


def _why_undefined(group: Group) -> str:
    refused = group.outcomes.get("gated", 0) + group.outcomes.get("rejected", 0)
    dropped = group.flags.get("tools_dropped", 0)
    if group.produced or not (refused or dropped):
        return "undefined"
    return f"{'refused' if refused >= dropped else 'dropped'} {max(refused, dropped)}/{group.attempts}"


def _mean_cell(group: Group, name: str) -> str:
    rate = group.rates[name]
    if rate is None:
        return _why_undefined(group) if name == "fidelity" else "-"
    if not group.produced:  # a bare 0% here would be read as the model's
        return f"{rate.hits} of {rate.n}"
    return f"{_points(rate.mean)}% [{_points(rate.low)}-{_points(rate.high)}]"


def _pooled_cell(rate: Rate | None) -> str:
    return f"{_points(rate.pooled)}% {rate.hits}/{rate.n}" if rate else ""


def _title(group: Group, without: str = "") -> str:
    key = {name: value for name, value in group.key.items() if name != without}
    words = [key.pop("model") or "unnamed model"] if "model" in key else []
    if "stack" in key:
        stack = stack_title(key.pop("stack")) or "an unidentified stack"
        key.pop("stack_version", None)
        words.append(" ".join([stack, *filter(None, [" and ".join(group.stack_versions)])]))
    named = [" on ".join(words)] if words else []
    return ", ".join(named + [f"{name} {value or '(none)'}" for name, value in key.items()]) or "All traffic"


def _size(group: Group) -> str:
    parts = [count(group.episodes, "episode"), count(group.turns, "turn")]
    if group.attempts != group.turns:
        parts.append(count(group.attempts, "attempt"))
    parts.append(f"{group.calls / group.episodes:.1f} calls per episode")
    if group.undecided_prose:
        parts.append(f"{group.undecided_prose:,} undecided prose")
    return ", ".join(parts)


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items(), key=lambda item: -item[1]))


def _row(label: str, cells: Iterable[str]) -> str:
    return (f"  {label}".ljust(_LABEL) + "".join(f"{cell} ".ljust(_CELL) for cell in cells)).rstrip()


def _line(label: str, text: str, style: str = "") -> None:
    say(wrapped(text, f"  {label}".ljust(_LABEL)), style)


def _print_group(group: Group) -> None:
    say(wrapped(_title(group), rest="  "), "bold")
    say(_row("mean", (_mean_cell(group, name) for name in RATES)))
    if group.produced:
        say(_row("pooled", (_pooled_cell(group.rates[name]) for name in RATES)), "dim")
    _line("from", _size(group), "dim")
    _line("outcomes", _listed(group.outcomes))
    if group.flags:
        _line("flags", _listed(group.flags), "red")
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
        cells = {group.key["channel"] or "": _mean_cell(group, channels.RATE) for group in groups}
        yield _title(groups[0], without="channel"), cells, comparison.verdict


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


def _method(report: Report) -> str:
    interval = {"beta": "pseudo-episode Beta", "bootstrap": "percentile bootstrap"}[report.ci]
    rule = "" if report.rule == "default" else f" Counted by the {report.rule} rule."
    return f"Means are over episodes, with 95% intervals ({interval}).{rule}"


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
        say(wrapped(_method(report)), "dim")
    for note in report.notes():
        say(wrapped(note))


def _print_markdown(report: Report) -> None:
    def cell(group: Group, name: str) -> str:
        rate, mean = group.rates[name], _mean_cell(group, name).replace("[", "(").replace("]", ")")
        return f"{mean}, {rate.hits}/{rate.n}" if rate and group.produced else mean

    rows = [
        [_title(group), group.episodes, *(cell(group, name) for name in RATES), _listed(group.outcomes)]
        for group in report.groups
    ]
    print_rows(
        ["group", "episodes", *(name.replace("_", " ") for name in RATES), "outcomes"], rows, Format.MD
    )
    for title, _, verdict in _side_by_side(report):
        print("\n" + markdown(f"{title}, by {channels.RATE}: {verdict}"))
    if report.findings:
        print()
    for number, finding in enumerate(report.findings, 1):
        # A fix is Toolglass's own wording, and already Markdown.
        print(f"{number}. {markdown(finding.message)}" + (f" **Fix:** {finding.fix}" if finding.fix else ""))
    warnings = [f"{_title(group)}: {warning}" for group in report.groups for warning in group.warnings]
    for note in (_method(report), *warnings, *report.notes()):
        print("\n" + markdown(note))


def _print_csv(report: Report) -> None:
    parts = [part.name for part in fields(Rate)]
    columns = [*report.by, *_COUNTS, *(f"{name}_{part}" for name in RATES for part in parts), *NAMES]
    rows = (
        [
            *group.key.values(),
            *(getattr(group, name) for name in _COUNTS),
            *(asdict(rate)[part] if rate else None for rate in group.rates.values() for part in parts),
            *(group.outcomes.get(name, 0) for name in NAMES),
        ]
        for group in report.groups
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
