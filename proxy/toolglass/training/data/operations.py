"""`generate` and `split`: suites to train on and to test with."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.api.cases import cases_of
from toolglass.api.connect import settings_from
from toolglass.api.own_suite import accepted_cases, reworded
from toolglass.api.own_tools import own_tools
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.own_tools.cases import cases_for
from toolglass.experiments.run.suites import suite_path
from toolglass.training.data.generator import generated_cases
from toolglass.training.data.splitting import split_cases
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath, Output, destination, make_folder
from toolglass.util.jsonout import write_lines
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.suites import write_case

_MOST_CASES = 20_000
"""Beyond this, the wordings and values of the smallest toolkit could run out."""


def generate(
    output: Output,
    *,
    cases: int | None = None,
    seed: int = defaults.SEED,
    tools: FilePath | None = None,
    mcp: str | None = None,
    from_: str | None = None,
    accept: OneOrMore | None = None,
    model: str | None = None,
    upstream: str | None = None,
    db: FilePath | None = None,
    config: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> int:
    """Writes a suite, and returns how many cases it has.

    It is for the user's tools, given a `tools` file, an `mcp` server or an exchange to take them `from_`, and
    a `model` may reword its requests. Or it is the recorded turns that the user can `accept`, by run or id.
    Otherwise it is invented cases to train on, over other tools than those of `basics`. Half want a call.
    """
    if cases is not None:
        parsing.check_range(cases, 1, _MOST_CASES, "cases")
    has_tools = any(one is not None for one in (tools, mcp, from_))
    if (model or upstream) and not (has_tools and model):
        raise ToolglassError(
            "to reword requests, give ", Option("model"), ", and ", Option("tools"), " or ", Option("mcp")
        )
    if accept and has_tools:
        raise ToolglassError("the turns of ", Option("accept"), " have their own tools, so give no others")
    written: Iterable[Case]
    if accept:
        written = accepted_cases(settings_from(config, db), parsing.names(accept), monitor)[:cases]
        cases = len(written)
    elif has_tools:
        settings = settings_from(config, db)
        written = cases_for(own_tools(settings, tools, mcp, from_).specs, cases, seed, monitor.note)
        if model:
            reworded(written, settings, upstream, model, seed, monitor)
        cases = len(written)
    else:
        written = islice(generated_cases(seed), cases := cases or defaults.GENERATED_CASES)
    with (
        destination(output, Path(tools) if tools else None) as file,
        monitor.progress("Generating", cases) as advance,
    ):
        for done, case in enumerate(written, 1):
            write_lines(file, [write_case(case)])
            advance(done)
    return cases


@dataclass(frozen=True, slots=True)
class SplitPart:
    """One of the suites that `split` wrote."""

    path: Path
    cases: int
    wanting_calls: int
    held_out_tools: list[str]
    """The tools that no case to train on offers."""


@dataclass(frozen=True, slots=True)
class SplitResult:
    """What `split` wrote."""

    parts: dict[str, SplitPart]
    """`train`, `test` and `validation`, without any whose share is 0."""
    bad_lines: list[BadLine]


def _offered(cases: list[Case]) -> set[str]:
    return {name for case in cases for name in case.gold.offered}


def split(
    suite: FilePath,
    output: FilePath,
    *,
    test: float | str = defaults.TEST_SHARE,
    validation: float | str = defaults.VALIDATION_SHARE,
    seed: int = defaults.SEED,
    answers: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> SplitResult:
    """Writes `train.jsonl`, `test.jsonl` and `validation.jsonl` into the folder `output`.

    Whole cases are held out, and whole tools where the suite has sets of tools that no case mixes.
    """
    given = {"test": test, "validation": validation}
    shares = {name: share for name in given if (share := parsing.share(given[name], Option(name)))}
    if sum(shares.values()) >= 1:
        raise ToolglassError(Option("test"), " and ", Option("validation"), " leave nothing to train on")
    name = os.fspath(suite)
    cases = cases_of(name, answers, bad := BadLines(name, monitor))
    parts = split_cases(cases, shares, seed)
    paths = {part: Path(output, f"{part}.jsonl") for part in parts}
    if empty := [part for part, held in parts.items() if not held]:
        raise ToolglassError(f"{name} has too few cases for these shares: none is left for {empty[0]}")
    if suite_path(name).resolve() in {path.resolve() for path in paths.values()}:
        raise ToolglassError(Option("output"), f" {output} would have {name} written over")
    for part in given.keys() - parts.keys():
        if (stale := Path(output, f"{part}.jsonl")).exists():
            raise ToolglassError(
                f"{stale} would overlap the new train.jsonl; delete it, or give another folder"
            )
    make_folder(Path(output))
    trained, written = _offered(parts["train"]), {}
    for part, held in parts.items():
        with destination(paths[part]) as file:
            write_lines(file, map(write_case, held))
        calls = sum(bool(case.gold.calls) for case in held)
        written[part] = SplitPart(paths[part], len(held), calls, sorted(_offered(held) - trained))
    return SplitResult(written, bad.found)
