import sys
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.progress import TERMINAL, note
from toolglass.util import defaults
from toolglass.util.text import count


def generate(
    path: options.OutputFile = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    from_: options.From = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUN|ID", help="Make cases of recorded turns that you accept as right. Repeatable."
        ),
    ] = None,
    cases: Annotated[
        int | None,
        typer.Option(
            min=1,
            help=f"How many to write.  [default: {defaults.CASES_PER_TOOL} for each of your tools, "
            f"or {defaults.GENERATED_CASES} invented ones]",
        ),
    ] = None,
    seed: options.FileSeed = defaults.SEED,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="A model to reword the requests.")] = None,
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="The stack that serves it.")] = None,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Write a suite: for your own tools, from recorded traffic, or of invented cases to train on.

    An MCP server is only asked for its list of tools. None of them is run.
    """
    written = toolglass.generate(
        path or sys.stdout.buffer,
        cases=cases,
        seed=seed,
        tools=tools,
        mcp=mcp,
        from_=from_,
        accept=accept,
        model=model,
        upstream=upstream,
        db=db,
        config=config,
        monitor=TERMINAL,
    )
    note(f"Wrote {count(written, 'case')}.")
