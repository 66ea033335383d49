import sys
from typing import Annotated

import typer

import toolglass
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

    The views are v_exchanges, v_turns, v_calls, v_flags, v_evidence, v_guard, v_episodes, v_scores, v_tags,
    v_tasks, v_tools, v_runs, v_incidents, v_gaps and v_rates.
    """
    from toolglass.cli.output import print_rows

    with toolglass.open(db, config=config).sql_cursor(sys.stdin.read() if query == "-" else query) as (
        columns,
        rows,
    ):
        print_rows(columns, rows, output)
