"""Options that several commands share."""

import re
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from toolglass import clock
from toolglass.errors import ToolglassError

_NAMED_URL = re.compile(r"([\w.\-]+)=(.*)")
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


def upstream_flags(given: list[str] | None) -> dict[str, Any]:
    """Settings from `--upstream URL` and `--upstream NAME=URL`."""
    named = {found[1]: {"url": found[2]} for value in given or () if (found := _NAMED_URL.fullmatch(value))}
    bare = [value for value in given or () if not _NAMED_URL.fullmatch(value)]
    if len(bare) > 1:
        raise ToolglassError("--upstream: give several upstreams their names, as in --upstream NAME=URL")
    return {"upstream": bare[0] if bare else None, "upstreams": named or None}
