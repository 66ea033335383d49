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
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The model to check. Repeatable.")
    ] = None,
    upstream: options.Targets = None,
    max_tokens: Annotated[
        int, typer.Option(min=16, help="For each reply. Raise it for a model that reasons first.")
    ] = defaults.DOCTOR_MAX_TOKENS,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    from_: options.From = None,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Check that a stack and model can call tools, and say what to change.

    It checks your own tools too, if you give them, and runs none of them.
    The exit status is 1 if a harness would not get valid calls there.
    """
    from toolglass.cli.views.doctor import print_doctor

    check = partial(
        toolglass.doctor,
        model=model,
        upstream=upstream,
        max_tokens=max_tokens,
        tools=tools,
        mcp=mcp,
        from_=from_,
        db=db,
        config=config,
        monitor=TERMINAL,
    )
    raise typer.Exit(0 if sent(check, partial(print_doctor, output=output)).works else 1)
