from functools import partial
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import sent
from toolglass.cli.options import Format
from toolglass.cli.progress import TERMINAL
from toolglass.util import defaults


def doctor(
    model: Annotated[list[str], typer.Option(metavar="NAME", help="The model to check. Repeatable.")],
    upstream: options.Targets = None,
    max_tokens: Annotated[
        int, typer.Option(min=16, help="For each reply. Raise it for a model that reasons first.")
    ] = defaults.DOCTOR_MAX_TOKENS,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Check that a stack and model can call tools, and say what to change.

    The exit status is 1 if a harness would not get valid calls there.
    """
    from toolglass.cli.views.doctor import print_doctor

    check = partial(
        toolglass.doctor,
        model=model,
        upstream=upstream,
        max_tokens=max_tokens,
        db=db,
        config=config,
        monitor=TERMINAL,
    )
    raise typer.Exit(0 if sent(check, partial(print_doctor, output=output)).works else 1)
