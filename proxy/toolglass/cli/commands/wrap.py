import os
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.progress import TERMINAL, note

NOT_FOUND = 127  # as in a shell


def wrap(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The agent, with its own arguments.")
    ],
    upstream: options.Upstreams = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Have it use this model.  [default: its own choice]")
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="`auto` repairs the stack's faults.  [default: native]")
    ] = None,
    witness: options.WitnessOption = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Record under this run.  [default: a new one]")
    ] = None,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Run a coding agent, or any command, through a proxy of its own, and say what went wrong."""
    from toolglass.cli.views.wrap import print_outcome
    from toolglass.config.settings import Settings, distrusted_settings
    from toolglass.service.wrapping import CommandNotFoundError

    try:
        done = toolglass.wrap(
            command,
            upstream,
            model=model,
            channel=channel,
            witness=witness is not False,
            run=run,
            db=db,
            config=config,
            monitor=TERMINAL,
        )
    except CommandNotFoundError as error:
        note(f"toolglass: {error}")
        raise typer.Exit(NOT_FOUND) from None
    # `report` would take the database from the folder's file, which `wrap` has ignored.
    is_elsewhere = "db" in distrusted_settings(config) and not os.environ.get("TOOLGLASS_DB")
    print_outcome(done, db or (Settings.model_fields["db"].default if is_elsewhere else None), config)
    raise typer.Exit(done.status)
