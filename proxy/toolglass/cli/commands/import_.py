from pathlib import Path
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import BAD_INPUT
from toolglass.cli.progress import TERMINAL


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Captures, HAR files, or logs of SWE-agent, mini-swe-agent, Inspect or OpenTelemetry.",
        ),
    ],
    db: options.Db = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Put the exchanges in this run.")] = None,
    tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For trajectories that list none.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="For trajectories that name none.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Add recorded exchanges from files. Importing a file twice adds nothing."""
    results = toolglass.import_files(
        *files, db=db, run=run, tools=tools, model=model, config=config, monitor=TERMINAL
    )
    if any(result.bad_lines for result in results):
        raise typer.Exit(BAD_INPUT)
