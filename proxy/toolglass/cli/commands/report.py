from enum import StrEnum
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format, RuleChoice, TableFormat
from toolglass.cli.progress import note
from toolglass.util import defaults


class Layout(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"
    LATEX = "latex"
    HTML = "html"


class Method(StrEnum):
    BETA = "beta"
    BOOTSTRAP = "bootstrap"


def report(
    db: options.Db = None,
    by: options.By = defaults.BY,
    run: options.Runs = None,
    model: options.Models = None,
    channel: options.OnlyChannels = None,
    harness: options.Harnesses = None,
    session: options.Sessions = None,
    purpose: options.Purposes = None,
    client: options.Clients = None,
    replica: options.Replicas = None,
    since: options.Since = None,
    until: options.Until = None,
    rule: Annotated[
        RuleChoice, typer.Option(help="`paper` counts as Tang and Zheng do; `bfcl` scores gold as BFCL does.")
    ] = options.DEFAULT_RULE,
    ci: Annotated[
        Method | None, typer.Option(help="The 95% interval.  [default: beta; bootstrap under --rule paper]")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show every finding, group, rate and note.")] = False,
    rates: Annotated[
        bool, typer.Option("--rates", help="Show call validity, fidelity and its floor beside `delivered`.")
    ] = False,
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
    pivot: options.Pivot = None,
    rate: Annotated[
        list[str] | None,
        typer.Option(
            "--rate",
            metavar="RATE",
            help="A rate for the table and the figure. Repeatable.  [default: the main ones]",
        ),
    ] = None,
    figure: options.Figure = None,
    layout: Annotated[
        Layout | None, typer.Option("--format", help="`html` is one self-contained file.  [default: table]")
    ] = None,
    path: options.OutputFile = None,
    with_prompts: Annotated[
        bool, typer.Option("--with-prompts", help="In HTML, quote the text of each example.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Say whether tool calling works, what went wrong, and the rates with their intervals."""
    from toolglass.analysis.reports.rates import RATES
    from toolglass.cli.output import printing_to
    from toolglass.cli.views.report import print_report
    from toolglass.cli.views.scorecard import print_scorecard
    from toolglass.cli.views.sieve import print_sieve

    suffix = path.suffix[1:].replace("tex", "latex") if path else ""
    layout = layout or next((one for one in Layout if suffix == one), Layout.TABLE)
    if (pivot or rate or layout is Layout.LATEX) and (sieve or scorecard):
        raise typer.BadParameter(
            "--sieve and --scorecard have layouts of their own, with no --pivot, --rate or LaTeX"
        )
    store = toolglass.open(db, config=config)
    built = store.report(
        by=by,
        run=run,
        model=model,
        channel=channel,
        since=since,
        until=until,
        rule=rule.value,
        ci=ci.value if ci else None,
        scorecard=scorecard or layout is Layout.HTML,
        core=core,
        save=save,
        pivot=pivot,
        rate=rate or (RATES if rates and (pivot or figure or layout is Layout.LATEX) else None),
        figure=figure,
        harness=harness,
        session=session,
        purpose=purpose,
        client=client,
        replica=replica,
    )
    if built.saved_as:
        note(f"Saved in v_rates as report {built.saved_as}.")
    chosen = [view for view, wanted in ((print_sieve, sieve), (print_scorecard, scorecard)) if wanted]
    views = [] if layout is Layout.JSON else chosen
    with printing_to(path, store.path):
        if layout is Layout.HTML:
            from toolglass.web.standalone import standalone_report

            print(standalone_report(store, built, with_prompts))
            return
        for view in views:
            view(built, Format(layout))
        if not views:
            print_report(built, TableFormat(layout), full=full, all_rates=rates)
    if layout is Layout.CSV or views:  # these have no place for notes
        for warning in built.gap_notes():
            note(warning)
