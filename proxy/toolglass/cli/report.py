from enum import StrEnum
from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format


class Rule(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    BFCL = "bfcl"


class Method(StrEnum):
    BETA = "beta"
    BOOTSTRAP = "bootstrap"


def report(
    db: options.Db = None,
    by: options.By = "stack,model,channel",
    run: options.Runs = None,
    model: options.Models = None,
    since: options.Since = None,
    rule: Annotated[
        Rule, typer.Option(help="`paper` counts as Tang and Zheng do; `bfcl` scores gold as BFCL does.")
    ] = Rule.DEFAULT,
    ci: Annotated[
        Method | None, typer.Option(help="The 95% interval.  [default: beta; bootstrap under --rule paper]")
    ] = None,
    sieve: Annotated[
        bool, typer.Option("--sieve", help="Show the stage at which turns with gold go wrong.")
    ] = False,
    scorecard: Annotated[
        bool, typer.Option("--scorecard", help="Show a score for each model and tool.")
    ] = False,
    core: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="A core tool of the scorecard. Repeatable.  [default: all]"),
    ] = None,
    save: Annotated[bool, typer.Option("--save", help="Keep the rates, for the view v_rates.")] = False,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Show outcomes, rates with their intervals, and what went wrong."""
    from toolglass.cli.progress import note
    from toolglass.cli.report_view import print_report
    from toolglass.cli.scorecard_view import print_scorecard
    from toolglass.cli.sieve_view import print_sieve
    from toolglass.config import load_settings
    from toolglass.store.filters import Filters
    from toolglass.store.opening import existing
    from toolglass.store.reporting import build_report, save_report

    filters = Filters(runs=run or (), models=model or (), since_us=options.since_us(since))
    keys = options.keys(by)
    method = ci or (Method.BOOTSTRAP if rule is Rule.PAPER else Method.BETA)
    settings = load_settings(config, db=db, scorecard={"core_tools": core} if core else None)
    rules = settings.scorecard.rules() if scorecard else None
    with existing(settings, writable=save) as database:
        built = build_report(database, filters, keys, rule.value, method.value, rules)
        if save:
            note(f"Saved in v_rates as report {save_report(database, built, filters)}.")
    views = [print_sieve] * sieve + [print_scorecard] * scorecard
    for view in views if views and output is not Format.JSON else [print_report]:
        view(built, output)
