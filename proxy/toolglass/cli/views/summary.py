"""The lines of a report's answer and of its findings."""

from collections.abc import Iterator
from typing import TypeAlias

from toolglass.analysis.reports.merging import MergedFinding
from toolglass.analysis.reports.report import Report
from toolglass.cli.output import wrapped
from toolglass.util.clock import SHORT_ID
from toolglass.util.text import count, one_line

Line: TypeAlias = tuple[str, str]
"""Wrapped text, and its style."""
_STATE_STYLES = {"works": "bold green", "flawed": "bold yellow", "fails": "bold red", "unknown": "bold"}
_BLAME_STYLES = {"stack": "red", "model": "yellow", "harness": "cyan"}
_EVIDENCE_CHARS = 200


def summary_lines(report: Report) -> Iterator[Line]:
    summary = report.summary
    yield wrapped(summary.headline), _STATE_STYLES[summary.state]
    if summary.details:
        yield wrapped(" ".join(summary.details)), ""
    if summary.fix:
        yield wrapped(f"What to do: {summary.fix}"), ""
    if summary.not_checked:
        yield wrapped(summary.not_checked), "dim"
    yield from ((wrapped(note), "yellow") for note in report.gap_notes())


def finding_lines(number: int, found: MergedFinding, fix_above: str | None, *, full: bool) -> Iterator[Line]:
    finding, first = found.worst, f"{number:>2}. "
    indent = " " * len(first)
    yield wrapped(found.message, first), _BLAME_STYLES.get(finding.blame, "")
    if evidence := finding.evidence:
        yield wrapped(f"For example: {evidence if full else one_line(evidence, _EVIDENCE_CHARS)}", indent), ""
    if finding.fix:
        yield (
            wrapped(f"Fix: {'as above.' if finding.fix == fix_above and not full else finding.fix}", indent),
            "",
        )
    cost = f"It cost {count(found.turns_lost, 'turn')}. " if found.turns_lost else ""
    if found.when and (full or not finding.ongoing):
        yield wrapped(found.when, indent), "dim"
    yield f"{indent}Blame: {finding.blame}. {cost}See: toolglass show {finding.example_id[-SHORT_ID:]}", "dim"
    for other in found.others if full else ():
        fix = f" Fix: {other.fix}" if other.fix != finding.fix else ""
        yield (
            wrapped(
                f"{other.message}{fix} See: toolglass show {other.example_id[-SHORT_ID:]}", f"{indent}- "
            ),
            "dim",
        )
