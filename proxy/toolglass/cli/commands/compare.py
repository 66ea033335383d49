from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format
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
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Say whether B is better or worse than A on a rate, or that the data cannot tell."""
    from toolglass.cli.views.compare import print_comparisons

    found = toolglass.open(db, config=config).compare(
        first, second, rate=rate, margin=margin, budget=budget, strata=strata
    )
    print_comparisons([found], output, found.as_json())
