"""The few lines that end a wrapped command. They go to standard error, since the output is the command's."""

import shlex

from toolglass.cli.output import wrapped
from toolglass.cli.progress import note
from toolglass.service.wrapping import WrapResult
from toolglass.util.text import count

_FINDINGS = 3


def _summary(done: WrapResult) -> str:
    groups = done.report.groups if done.report else []
    if not groups:
        return "No request offered tools, so there was nothing to judge."
    calls = sum(rate.hits for group in groups if (rate := group.rates["delivered"]))
    offered = count(sum(group.turns for group in groups), "turn")
    turns = f"{offered} offered tools, and {calls:,} delivered valid calls."
    return turns if done.report and done.report.findings else f"{turns} No faults were found."


def print_outcome(done: WrapResult, db: str | None) -> None:
    note("")
    if done.report is None:
        note(wrapped(f"Toolglass: no request to a model came through the proxy. {done.advice}"))
        return
    note(wrapped(f"Toolglass: {_summary(done)}"))
    for number, finding in enumerate(done.report.findings[:_FINDINGS], 1):
        note(wrapped(f"{finding.message} Blame: {finding.blame}.", f"{number}. "))
        note(wrapped(f"Fix: {finding.fix}", "   "))
    for warning in done.report.gap_notes():
        note(wrapped(warning))
    more = len(done.report.findings) - _FINDINGS
    words = [word for run in done.runs for word in ("--run", run)] + (
        ["--db", db] if db and "://" not in db else []
    )
    note(f"{count(more, 'more finding') if more > 0 else 'Details'}: toolglass report {shlex.join(words)}")
