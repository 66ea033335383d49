from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format, TableFormat
from toolglass.util import defaults


def compare(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A run, or a group such as model=granite,channel=native.")
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="The run or group to judge against A.")],
    rate: options.RateOption = None,
    margin: options.Margin = defaults.MARGIN,
    budget: Annotated[
        str | None,
        typer.Option(metavar="N|P%", help="Decide from this many tasks, once every group has its share."),
    ] = None,
    strata: options.Strata = defaults.STRATA,
    pivot: options.Pivot = None,
    figure: options.Figure = None,
    db: options.Db = None,
    output: options.TableFormatOption = TableFormat.TABLE,
    config: options.Config = None,
) -> None:
    """Say whether B is better or worse than A on a rate, or that the data cannot tell."""
    from toolglass.analysis.compare.table import comparison_table
    from toolglass.cli.views.compare import print_comparisons
    from toolglass.cli.views.table import print_table

    found = toolglass.open(db, config=config).compare(
        first, second, rate=rate, margin=margin, budget=budget, strata=strata, pivot=pivot, figure=figure
    )
    if output is TableFormat.LATEX or (found.cells and output is not TableFormat.JSON):
        print_table(comparison_table(found), output)
    else:
        print_comparisons([found], Format(output), found.as_json())
