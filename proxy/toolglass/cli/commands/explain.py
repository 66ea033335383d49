from functools import partial
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import sent
from toolglass.cli.options import Format
from toolglass.cli.progress import TERMINAL
from toolglass.util import defaults


def explain(
    exchange_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="An exchange's id, the start or end of one, or `last`."),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Explain a sample of the failures of this run or group."),
    ] = None,
    sample: Annotated[
        int, typer.Option(min=1, help="How many of the run's failures.")
    ] = defaults.EXPLAIN_SAMPLE,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The stack to ask.  [default: the one that answered]")
    ] = None,
    tries: Annotated[
        int, typer.Option(min=1, max=100, help="The most samples to draw for one that fails the same way.")
    ] = defaults.EXPLAIN_TRIES,
    budget: Annotated[
        int, typer.Option(min=1, help="The most requests to send for one exchange.")
    ] = defaults.EXPLAIN_BUDGET,
    full: Annotated[
        bool, typer.Option("--full", help="Print the rendered prompt, and all texts whole.")
    ] = False,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Find the cause of an exchange's failure by experiments, and test a fix."""
    from toolglass.cli.views.explain import print_explanations

    def show(found: list["toolglass.Explanation"]) -> None:
        if found or run is not None:
            print_explanations(found, output, full, single=run is None)

    store = toolglass.open(db, config=config)
    sent(
        partial(
            store.explain,
            exchange_id,
            run=run,
            sample=sample,
            upstream=upstream,
            tries=tries,
            budget=budget,
            monitor=TERMINAL,
        ),
        show,
    )
