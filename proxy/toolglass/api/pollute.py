"""`pollute`: adds misleading history to a suite."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.api.cases import cases_of
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.pollution import INTERVENTIONS, triples_of, views_of
from toolglass.experiments.run.suites import suite_path
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath, Output, destination
from toolglass.util.jsonout import write_lines
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore
from toolglass_adapters.formats.suites import write_case
from toolglass_adapters.formats.triples import write_triple


@dataclass(frozen=True, slots=True)
class PolluteResult:
    """What `pollute` wrote."""

    originals: int
    """There are as many oracle views."""
    polluted: dict[str, int]
    """How many cases each intervention could be written for."""
    bad_lines: list[BadLine]


def pollute(
    suite: FilePath,
    output: Output,
    *,
    seed: int = defaults.SEED,
    intervention: OneOrMore | None = None,
    per_case: int | None = None,
    crossed: bool = True,
    format: Literal["suite", "triples"] = "suite",  # noqa: A002
    limit: int | None = None,
    answers: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> PolluteResult:
    """Writes a suite in three views: as it is, with misleading history, and as the state that decides it.

    As `triples`, each polluted view is one line with its oracle view, as `train` reads them.
    """
    parsing.check_choice(format, ("suite", "triples"), "format")
    name, fitted = os.fspath(suite), dict.fromkeys(parsing.names(intervention) or INTERVENTIONS, 0)
    for option, given in {"limit": limit, "per_case": per_case}.items():
        if given is not None:
            parsing.check_range(given, 1, None, option)
    if unknown := fitted.keys() - INTERVENTIONS.keys():
        raise ToolglassError(
            f"there is no intervention {min(unknown)!r}; choose from {', '.join(INTERVENTIONS)}"
        )
    if isinstance(output, str | os.PathLike) and Path(output).resolve() == suite_path(name).resolve():
        raise ToolglassError(Option("output"), f" {output} is the suite itself")
    bad = BadLines(name, monitor)
    cases = cases_of(name, answers, bad)
    cases = [case for case in cases if case.tags.get("view") not in ("polluted", "oracle")][:limit]
    if not cases:
        raise ToolglassError(f"{name} holds only views that are polluted or oracles already")
    with destination(output) as file, monitor.progress("Polluting", len(cases)) as advance:
        for done, case in enumerate(cases, 1):
            views = views_of(case, seed, fitted.keys(), per_case, crossed=crossed)
            if format == "triples":
                write_lines(file, map(write_triple, triples_of(views)))
            else:
                write_lines(file, map(write_case, views))
            for view in views[1:-1]:
                fitted[view.tags["intervention"]] += 1
            advance(done)
    return PolluteResult(len(cases), fitted, bad.found)
