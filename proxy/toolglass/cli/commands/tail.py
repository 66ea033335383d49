import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.util import defaults
from toolglass.util.text import printable


def _flushing(rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The rows, with all that was printed flushed before each wait for the next."""
    sys.stdout.flush()
    for row in rows:
        yield row
        sys.stdout.flush()


def tail(
    db: options.Db = None,
    lines: Annotated[
        int, typer.Option("--lines", "-n", min=0, max=10**9, help="How many earlier ones first.")
    ] = defaults.TAIL_LINES,
    follow: Annotated[bool, typer.Option(help="Go on until Ctrl-C.")] = True,
    run: options.Runs = None,
    model: options.Models = None,
    harness: options.Harnesses = None,
    session: options.Sessions = None,
    purpose: options.Purposes = None,
    client: options.Clients = None,
    replica: options.Replicas = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Print exchanges as they are recorded. JSON is one object to a line."""
    from toolglass.api.reading import exchange_columns
    from toolglass.cli.output import print_rows
    from toolglass.service.feed import line_of
    from toolglass.util.jsonout import as_json

    store = toolglass.open(db, config=config)
    with suppress(KeyboardInterrupt):
        rows = _flushing(
            store.tail(
                lines=lines,
                follow=follow,
                run=run,
                model=model,
                harness=harness,
                session=session,
                purpose=purpose,
                client=client,
                replica=replica,
            )
        )
        if output in (Format.CSV, Format.MD):
            print_rows(exchange_columns(store), (list(row.values()) for row in rows), output)
        else:
            for row in rows:
                print(as_json(row, None) if output is Format.JSON else printable(line_of(row)))
