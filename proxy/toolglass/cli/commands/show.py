from enum import StrEnum
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format


class Body(StrEnum):
    REQUEST = "request"
    RESPONSE = "response"
    SENT = "sent"
    DELIVERED = "delivered"


def show(
    exchange_id: Annotated[
        str, typer.Argument(metavar="ID", help="An exchange's id, the start or end of one, or `last`.")
    ],
    db: options.Db = None,
    body: Annotated[
        Body | None,
        typer.Option(
            help="Print only this body, byte for byte. `sent` and `delivered` are after the channel."
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Print every message whole.")] = False,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Show one exchange: the conversation, the calls, the verdict and the fix."""
    from toolglass.cli.views.show import print_body, print_detail

    detail = toolglass.open(db, config=config).show(exchange_id)
    if body:
        print_body(detail, body.value)
    else:
        print_detail(detail, output, full)
