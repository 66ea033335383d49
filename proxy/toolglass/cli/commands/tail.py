import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import DatabaseUnreachableError

if TYPE_CHECKING:
    from toolglass.store.db.database import Database
    from toolglass.store.query.filters import Filters

_POLL_S = 0.3


def _rows(database: "Database", filters: "Filters", lines: int, follow: bool) -> Iterator[dict[str, Any]]:
    from toolglass.store.query.listing import Follower, view_rows

    follower = Follower(database, filters)
    yield from chain.from_iterable(view_rows(database, follower.latest(lines)))
    while follow:
        sys.stdout.flush()
        time.sleep(_POLL_S)
        with suppress(DatabaseUnreachableError):  # the next look catches up
            yield from chain.from_iterable(view_rows(database, follower.new()))


def tail(
    db: options.Db = None,
    lines: Annotated[
        int, typer.Option("--lines", "-n", min=0, max=10**9, help="How many earlier ones first.")
    ] = 10,
    follow: Annotated[bool, typer.Option(help="Go on until Ctrl-C.")] = True,
    run: options.Runs = None,
    model: options.Models = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Print exchanges as they are recorded. JSON is one object to a line."""
    from toolglass.api.connect import existing
    from toolglass.cli.output import print_rows
    from toolglass.config.settings import load_settings
    from toolglass.service.feed import line_of
    from toolglass.store.query.filters import Filters
    from toolglass.store.query.listing import view_columns
    from toolglass.util.jsonout import as_json
    from toolglass.util.text import printable

    with existing(load_settings(config, db=db)) as database, suppress(KeyboardInterrupt):
        rows = _rows(database, Filters(runs=run or (), models=model or ()), lines, follow)
        if output in (Format.CSV, Format.MD):
            print_rows(view_columns(database), (list(row.values()) for row in rows), output)
        else:
            for row in rows:
                print(as_json(row, None) if output is Format.JSON else printable(line_of(row)))
