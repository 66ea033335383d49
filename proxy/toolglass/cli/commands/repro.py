from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import sent
from toolglass.cli.progress import TERMINAL
from toolglass.util import defaults
from toolglass.util.jsonout import as_json


class ReproFormat(StrEnum):
    MD = "md"
    JSON = "json"


def repro(
    exchange_id: Annotated[
        str, typer.Argument(metavar="ID", help="An exchange's id, the start or end of one, or `last`.")
    ],
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The stack to ask.  [default: the one that answered]")
    ] = None,
    with_prompts: Annotated[
        bool, typer.Option("--with-prompts", help="Keep the words of your own that the fault needs.")
    ] = False,
    budget: Annotated[int, typer.Option(min=1, help="The most requests to send.")] = defaults.REPRO_BUDGET,
    db: options.Db = None,
    output: Annotated[
        ReproFormat, typer.Option("--format", help="How to print the report.")
    ] = ReproFormat.MD,
    config: options.Config = None,
) -> None:
    """Write a bug report for an exchange's fault, with a small request that holds none of your text."""

    def show(found: "toolglass.Repro") -> None:
        print(as_json(found.as_json()) if output is ReproFormat.JSON else found.markdown.rstrip())

    store = toolglass.open(db, config=config)
    asked = partial(
        store.repro,
        exchange_id,
        upstream=upstream,
        with_prompts=with_prompts,
        budget=budget,
        monitor=TERMINAL,
    )
    found = sent(asked, show)
    if not (found.reproduced or found.withheld):
        raise typer.Exit(1)
