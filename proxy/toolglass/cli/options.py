"""Options that several commands share."""

import re
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolglass import clock
from toolglass.errors import ToolglassError
from toolglass.text import NAMED_VALUE

if TYPE_CHECKING:
    from toolglass.analysis.sampling import Budget

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"


Db = Annotated[
    str | None,
    typer.Option(
        "--db", metavar="PATH|URL", help="A SQLite file or a postgresql:// URL.  [default: toolglass.db]"
    ),
]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The settings file.  [default: toolglass.toml]"),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Upstreams = Annotated[
    list[str] | None,
    typer.Option("--upstream", metavar="[NAME=]URL", help="The serving stack. Repeatable, with names."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--upstream",
        metavar="[NAME=]URL",
        help="A serving stack, or the name of a configured one. Repeatable.",
    ),
]
Concurrency = Annotated[int, typer.Option(min=1, max=256, help="How many requests at once.")]
RateOption = Annotated[
    str,
    typer.Option(
        "--rate",
        metavar="RATE",
        help="call_validity, fidelity, fidelity_floor, delivered, tcr, ocr, bta or success.",
    ),
]
Margin = Annotated[str, typer.Option(metavar="SIZE", help="The difference that matters, as in 0.05 or 5%.")]
Strata = Annotated[
    str, typer.Option(metavar="KEY", help="The groups that --budget must cover: any key of `report --by`.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: standard output]")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first so many cases of a suite.")]
By = Annotated[
    str,
    typer.Option(
        metavar="KEYS",
        help="Group by these, separated by commas: stack, stack_version, model, channel, run, "
        "replay, upstream, "
        "protocol, episode, case, suite, tool, tag:NAME.",
    ),
]
Answers = Annotated[
    Path | None,
    typer.Option(
        "--answers", metavar="FILE", help="BFCL's answers.  [default: in possible_answer/ beside the suite]"
    ),
]
Runs = Annotated[list[str] | None, typer.Option("--run", metavar="NAME", help="Only this run. Repeatable.")]
Models = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME", help="Only this model. Repeatable.")
]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="WHEN", help="Only from then on: 30m, 12h, 7d, or an ISO date or time."),
]


def since_us(when: str | None) -> int | None:
    """An ISO time with no offset is UTC, like every time that Toolglass stores."""
    if when is None:
        return None
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", when.strip()):
        return max(0, clock.now_us() - int(float(ago[1]) * _UNITS[ago[2]] * 1e6))
    try:
        moment = datetime.fromisoformat(when.strip())
    except ValueError:
        raise ToolglassError(
            f"--since {when!r} is neither an age such as 30m, 12h or 7d, nor a date such as 2026-03-01"
        ) from None
    return max(0, clock.to_us(moment))


def keys(by: str) -> list[str]:
    return list(dict.fromkeys(by.replace(",", " ").split()))


def share(text: str, option: str) -> float:
    """From 0 to 1, given as such or as a percentage."""
    try:
        value = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ToolglassError(f"{option} {text!r} is not a share from 0 to 1, or a percentage such as 5%")
    return value


def margin(text: str) -> float:
    if (value := share(text, "--margin")) == 1:
        raise ToolglassError("--margin must be below 1; for one point, give 1% or 0.01")
    return value


def budget(text: str | None) -> "Budget | None":
    from toolglass.analysis.sampling import Budget

    try:
        return None if text is None else Budget.parse(text)
    except ValueError as error:
        raise ToolglassError(f"--budget: {error}") from None


def upstream_flags(given: list[str] | None) -> dict[str, Any]:
    """Settings from `--upstream URL` and `--upstream NAME=URL`."""
    named = {found[1]: {"url": found[2]} for value in given or () if (found := NAMED_VALUE.fullmatch(value))}
    bare = [value for value in given or () if not NAMED_VALUE.fullmatch(value)]
    if len(bare) > 1:
        raise ToolglassError("--upstream: give several upstreams their names, as in --upstream NAME=URL")
    return {"upstream": bare[0] if bare else None, "upstreams": named or None}
