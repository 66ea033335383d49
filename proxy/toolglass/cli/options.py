"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolglass.errors import ToolglassError
from toolglass.util.text import NAMED_VALUE

if TYPE_CHECKING:
    from toolglass.analysis.stats.sampling import Budget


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
OnlyChannels = Annotated[
    list[str] | None, typer.Option("--channel", metavar="NAME", help="Only this channel. Repeatable.")
]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Only before then.")]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="WHEN", help="Only from then on: 30m, 12h, 7d, or an ISO date or time."),
]


def budget(text: str | None) -> "Budget | None":
    from toolglass.analysis.stats.sampling import Budget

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
