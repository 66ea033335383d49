"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from toolglass.errors import Option
from toolglass.util import defaults


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"


class TableFormat(StrEnum):
    """For the commands whose result can be a table of rates."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"
    LATEX = "latex"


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
TableFormatOption = Annotated[TableFormat, typer.Option("--format", help="How to print the result.")]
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
WitnessOption = Annotated[
    bool | None,
    typer.Option(
        "--witness/--no-witness",
        help="Ask the stack for the model's raw output, and judge by that.",
        show_default=False,
    ),
]
Concurrency = Annotated[int, typer.Option(min=1, max=256, help="How many requests at once.")]
RateOption = Annotated[
    str | None,
    typer.Option(
        "--rate",
        metavar="RATE",
        help="call_validity, fidelity, fidelity_floor, delivered, tcr, ocr, bta, success or flip_rate.  "
        "[default: the first of bta, tcr and success that both sides have, or else delivered]",
    ),
]
Margin = Annotated[str, typer.Option(metavar="SIZE", help="The difference that matters, as in 0.05 or 5%.")]
Strata = Annotated[
    str, typer.Option(metavar="KEY", help="The groups that --budget must cover: any key of `report --by`.")
]
OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: standard output]")
]
Suite = Annotated[str, typer.Argument(metavar="SUITE", help="A suite, BFCL or When2Call file, or `basics`.")]
FileSeed = Annotated[int, typer.Option(min=0, help="The same seed writes the same cases.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first so many cases of a suite.")]
By = Annotated[
    str,
    typer.Option(
        metavar="KEYS",
        help="Group by these, separated by commas: stack, stack_version, model, channel, run, "
        "replay, upstream, "
        "protocol, harness, session, purpose, client, replica, episode, seed, case, suite, tool, tag:NAME.",
    ),
]
Answers = Annotated[
    Path | None,
    typer.Option(
        "--answers", metavar="FILE", help="BFCL's answers.  [default: in possible_answer/ beside the suite]"
    ),
]
Tools = Annotated[
    Path | None,
    typer.Option(
        "--tools", metavar="FILE", help="Your own tools, as JSON in the shape of any API, or of MCP."
    ),
]
Mcp = Annotated[
    str | None, typer.Option("--mcp", metavar="COMMAND|URL", help="An MCP server, whose tools are used.")
]
From = Annotated[
    str | None, typer.Option("--from", metavar="ID", help="Use the tools of a recorded request.")
]
Figure = Annotated[
    Path | None,
    typer.Option("--figure", metavar="FILE", help="Draw the rates and the outcomes, as .svg, .pdf or .png."),
]
Pivot = Annotated[
    str | None,
    typer.Option(
        "--pivot",
        metavar="KEYS",
        help="A table with a column for each value of the last key, as in model,channel.",
    ),
]
Runs = Annotated[list[str] | None, typer.Option("--run", metavar="NAME", help="Only this run. Repeatable.")]
Models = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME", help="Only this model. Repeatable.")
]
OnlyChannels = Annotated[
    list[str] | None, typer.Option("--channel", metavar="NAME", help="Only this channel. Repeatable.")
]
Harnesses = Annotated[
    list[str] | None, typer.Option("--harness", metavar="NAME", help="Only this harness. Repeatable.")
]
Sessions = Annotated[
    list[str] | None, typer.Option("--session", metavar="ID", help="Only this session. Repeatable.")
]
Purposes = Annotated[
    list[str] | None,
    typer.Option("--purpose", metavar="NAME", help="Only main, subagent, title or compaction. Repeatable."),
]
Clients = Annotated[
    list[str] | None, typer.Option("--client", metavar="NAME", help="Only this named client key. Repeatable.")
]
Replicas = Annotated[
    list[str] | None, typer.Option("--replica", metavar="NAME", help="Only this replica. Repeatable.")
]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Only before then.")]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="WHEN", help="Only from then on: 30m, 12h, 7d, or an ISO date or time."),
]


_FLAGS = {"at_least": "--min", "at_most": "--max", "suites": "SUITE", "from_": "--from"}


def as_flag(option: Option) -> str:
    """How a command line spells a parameter of the Python API."""
    flag = _FLAGS.get(option.name, "--" + option.name.replace("_", "-"))
    return f"{flag} {option.metavar}".rstrip()


class RuleChoice(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    BFCL = "bfcl"


DEFAULT_RULE = RuleChoice(defaults.RULE)
