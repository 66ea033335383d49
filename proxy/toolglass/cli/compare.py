from typing import Annotated

import typer

from toolglass import parsing
from toolglass.cli import options
from toolglass.cli.options import Format


def compare(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A run, or a group such as model=granite,channel=native.")
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="The run or group to judge against A.")],
    rate: options.RateOption = "delivered",
    margin: options.Margin = "0",
    budget: Annotated[
        str | None,
        typer.Option(metavar="N|P%", help="Decide from this many tasks, once every group has its share."),
    ] = None,
    strata: options.Strata = "tag:category",
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Say whether B is better or worse than A on a rate, or that the data cannot tell."""
    from toolglass.cli.compare_view import print_comparisons
    from toolglass.config import load_settings
    from toolglass.store.comparing import build_comparison
    from toolglass.store.opening import existing
    from toolglass.store.selection import Selection

    limits = parsing.margin(margin), options.budget(budget)
    with existing(load_settings(config, db=db)) as database:
        found = build_comparison(database, Selection(first), Selection(second), rate, *limits, strata)
    print_comparisons([found], output, found.as_json())
