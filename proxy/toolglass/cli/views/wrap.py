"""The few lines that end a wrapped command. They go to standard error, since the output is the command's."""

import shlex
from pathlib import Path

from toolglass.analysis.reports.merging import merged
from toolglass.cli.output import wrapped
from toolglass.cli.progress import note
from toolglass.service.wrapping import WrapResult
from toolglass.util.text import count, one_line

_FINDINGS = 3


def print_outcome(done: WrapResult, db: str | None, config: Path | None) -> None:
    note("")
    if done.report is None:
        note(wrapped(f"Toolglass: no request to a model came through the proxy. {done.advice}"))
        return
    summary, findings = done.report.summary, merged(done.report.findings)
    said = [summary.headline, *summary.details] if findings else summary.sentences()
    note(wrapped(" ".join(["Toolglass:", *said])))
    for number, found in enumerate(findings[:_FINDINGS], 1):
        note(wrapped(f"{found.message} Blame: {found.worst.blame}.", f"{number}. "))
        if found.worst.evidence and found.worst.cause == found.worst.code:  # a known error is said already
            note(wrapped(f"For example: {one_line(found.worst.evidence)}", "   "))
        note(wrapped(f"Fix: {found.worst.fix}", "   "))
    for warning in [*done.report.gap_notes(), *filter(None, [done.advice])]:
        note(wrapped(warning))
    more, words = len(findings) - _FINDINGS, [word for run in done.runs for word in ("--run", run)]
    words += ["--db", db] if db and "://" not in db else []
    words += ["--config", str(config)] if config and not db else []
    note(f"{count(more, 'more finding') if more > 0 else 'Details'}: toolglass report {shlex.join(words)}")
