import sys
from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="One statement, or - to read it from standard input.")
    ],
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Run a read-only SQL query.

    The views are v_exchanges, v_turns, v_calls, v_flags, v_episodes, v_scores and v_rates.
    """
    from toolglass.api.connect import existing
    from toolglass.cli.output import print_rows
    from toolglass.config.settings import load_settings
    from toolglass.store.db.user_sql import run_read_only
    from toolglass.util.text import storable

    statement = storable(sys.stdin.read() if query == "-" else query).removeprefix("\ufeff")
    with (
        existing(load_settings(config, db=db)) as database,
        run_read_only(database, statement) as (columns, rows),
    ):
        print_rows(columns, rows, output)
