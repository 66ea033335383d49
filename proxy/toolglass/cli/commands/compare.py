from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.util import parsing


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
    from toolglass.api.connect import existing
    from toolglass.cli.views.compare import print_comparisons
    from toolglass.config.settings import load_settings
    from toolglass.store.query.comparison import build_comparison
    from toolglass.store.query.selection import Selection

    limits = parsing.margin(margin), options.budget(budget)
    with existing(load_settings(config, db=db)) as database:
        found = build_comparison(database, Selection(first), Selection(second), rate, *limits, strata)
    print_comparisons([found], output, found.as_json())
