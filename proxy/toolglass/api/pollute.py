"""`pollute`: adds misleading history to a suite."""

import os
from dataclasses import dataclass
from pathlib import Path

from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.pollution import INTERVENTIONS, views_of
from toolglass.experiments.run.suites import suite_path
from toolglass.experiments.tasks import GENERATORS
from toolglass.recorder.files import load_suite
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath, Output, destination
from toolglass.util.jsonout import as_json
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore
from toolglass_adapters.formats.suites import write_case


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
    limit: int | None = None,
    answers: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> PolluteResult:
    """Writes a suite in three views: as it is, with misleading history, and with only the deciding facts."""
    name, fitted = os.fspath(suite), dict.fromkeys(parsing.names(intervention) or INTERVENTIONS, 0)
    if limit is not None:
        parsing.check_range(limit, 1, None, "limit")
    if unknown := fitted.keys() - INTERVENTIONS.keys():
        raise ToolglassError(
            f"there is no intervention {min(unknown)!r}; choose from {', '.join(INTERVENTIONS)}"
        )
    if name in GENERATORS and not Path(name).is_file():
        raise ToolglassError(f"{name} is executable tasks, which have no gold for a turn to keep")
    if isinstance(output, str | os.PathLike) and Path(output).resolve() == suite_path(name).resolve():
        raise ToolglassError(Option("output"), f" {output} is the suite itself")
    bad = BadLines(name, monitor)
    cases = load_suite(suite_path(name), Path(answers) if answers else None, bad)
    cases = [case for case in cases if case.tags.get("view") not in ("polluted", "oracle")][:limit]
    if not cases:
        raise ToolglassError(f"{name} holds only views that are polluted or oracles already")
    with destination(output) as file, monitor.progress("Polluting", len(cases)) as advance:
        for done, case in enumerate(cases, 1):
            for view in views_of(case, seed, fitted.keys()):
                file.write(as_json(write_case(view), None).encode() + b"\n")
                if view.tags["view"] == "polluted":
                    fitted[view.tags["intervention"]] += 1
            advance(done)
    return PolluteResult(len(cases), fitted, bad.found)
