from enum import StrEnum
from threading import Thread
from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.util import parsing


class Rule(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    BFCL = "bfcl"


class Layout(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"
    HTML = "html"


class Method(StrEnum):
    BETA = "beta"
    BOOTSTRAP = "bootstrap"


def report(
    db: options.Db = None,
    by: options.By = "stack,model,channel",
    run: options.Runs = None,
    model: options.Models = None,
    channel: options.OnlyChannels = None,
    since: options.Since = None,
    until: options.Until = None,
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
    layout: Annotated[
        Layout | None, typer.Option("--format", help="`html` is one self-contained file.  [default: table]")
    ] = None,
    path: options.Output = None,
    with_prompts: Annotated[
        bool, typer.Option("--with-prompts", help="In HTML, quote an example of each finding.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Show outcomes, rates with their intervals, and what went wrong."""
    from toolglass.analysis.stats.intervals import warm_up
    from toolglass.api.connect import existing
    from toolglass.cli.destination import printing_to
    from toolglass.cli.progress import note
    from toolglass.cli.views.report import print_report
    from toolglass.cli.views.scorecard import print_scorecard
    from toolglass.cli.views.sieve import print_sieve
    from toolglass.config.settings import load_settings
    from toolglass.store.query.filters import Filters
    from toolglass.store.query.report import build_report, save_report

    times = parsing.moment_us(since), parsing.moment_us(until, "--until")
    filters = Filters(run or (), model or (), channel or (), *times)
    keys = parsing.keys(by)
    method = ci or (Method.BOOTSTRAP if rule is Rule.PAPER else Method.BETA)
    layout = layout or next((one for one in Layout if path and path.suffix == f".{one}"), Layout.TABLE)
    settings = load_settings(config, db=db, scorecard={"core_tools": core} if core else None)
    rules = settings.scorecard.rules() if scorecard or layout is Layout.HTML else None
    with existing(settings, writable=save) as database:
        Thread(target=warm_up, args=[method.value]).start()  # while the database counts
        built = build_report(database, filters, keys, rule.value, method.value, rules)
        if save:
            note(f"Saved in v_rates as report {save_report(database, built, filters)}.")
        with printing_to(path, database.location.path):
            if layout is Layout.HTML:
                from toolglass.web.standalone import standalone_report

                print(standalone_report(database, built, filters, with_prompts))
                return
            views = [print_sieve] * sieve + [print_scorecard] * scorecard
            for view in views if views and layout is not Layout.JSON else [print_report]:
                view(built, Format(layout))
    if layout is Layout.CSV or (views and layout is not Layout.JSON):  # these have no place for notes
        for warning in built.gap_notes():
            note(warning)
