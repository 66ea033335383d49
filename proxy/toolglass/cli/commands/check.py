from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError
from toolglass.util import parsing

if TYPE_CHECKING:
    from toolglass.analysis.compare.gates import Threshold

_INCONCLUSIVE = 3


def _thresholds(given: list[str] | None, option: str) -> list["Threshold"]:
    from toolglass.analysis.compare.gates import GATE_RATES, Threshold
    from toolglass.store.query.comparison import checked_rate

    found = []
    for text in given or ():
        rate, equals, value = text.partition("=")
        if not equals:
            raise ToolglassError(f"{option} {text!r} is not RATE=VALUE, as in fidelity=90%")
        found.append(
            Threshold(
                checked_rate(rate, GATE_RATES), parsing.share(value, f"{option} {rate}"), option == "--min"
            )
        )
    return found


def check(
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run to check.  [default: all traffic]")
    ] = None,
    at_least: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="RATE=VALUE", help="A floor, as in fidelity=90%. Repeatable."),
    ] = None,
    at_most: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="RATE=VALUE", help="A ceiling, as in ocr=0.1. Repeatable."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="Check for no regression against this run.")
    ] = None,
    rate: Annotated[
        list[str] | None,
        typer.Option(
            "--rate",
            metavar="RATE",
            help="For --baseline. Repeatable.  [default: delivered, tcr and success]",
        ),
    ] = None,
    margin: options.Margin = "5%",
    guard: Annotated[
        bool,
        typer.Option(
            "--guard", help="Try the guard on episodes with rewards. It fails if a good one is stopped."
        ),
    ] = False,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="For --guard, as in max_repeats=3. Repeatable."),
    ] = None,
    by: options.By = "stack,model,channel",
    model: options.Models = None,
    since: options.Since = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
    allow_inconclusive: Annotated[
        bool,
        typer.Option("--allow-inconclusive", help="Exit with 0 when there are too few episodes to know."),
    ] = False,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """A gate for CI. It exits with 1 if a check fails, and with 3 if there are too few episodes to know."""
    from toolglass.analysis.compare.gates import overall
    from toolglass.api.check import baseline_results, guard_result, threshold_results
    from toolglass.api.connect import existing
    from toolglass.cli.views.check import print_results, write_junit, write_markdown
    from toolglass.config.settings import load_settings
    from toolglass.store.query.comparison import checked_rate
    from toolglass.store.query.filters import Filters
    from toolglass.store.query.gaps import gaps_to_warn_of

    thresholds = _thresholds(at_least, "--min") + _thresholds(at_most, "--max")
    rates, size = [checked_rate(one) for one in rate or ()], parsing.margin(margin)
    if threshold and not guard:
        raise ToolglassError("--threshold is for --guard")
    if not thresholds and baseline is None and not guard:
        raise ToolglassError(
            "give something to check: --min RATE=VALUE, --max RATE=VALUE, --baseline RUN or --guard"
        )
    if rates and baseline is None:
        raise ToolglassError("--rate is for --baseline; a threshold names its own, as in --min tcr=80%")
    if baseline is not None and run in (None, baseline):
        raise ToolglassError("--baseline needs another run to judge against it, as --run NAME")
    filters = Filters(runs=[run] if run else (), models=model or (), since_us=parsing.moment_us(since))
    limits = {key.strip(): value for key, _, value in (one.partition("=") for one in threshold or ())}
    settings = load_settings(config, db=db, guard=limits)
    with existing(settings) as database:
        results = threshold_results(database, filters, parsing.keys(by), thresholds)
        warnings = gaps_to_warn_of(database, filters)
        if baseline is not None:
            regressions, warnings = baseline_results(database, baseline, filters, rates, size)
            results += regressions
        if guard:
            results.append(guard_result(database, filters, settings.guard))
    print_results(results, warnings, output)
    for path, write in ((junit, write_junit), (markdown, write_markdown)):
        if path:
            write(path, results, warnings)
    raise typer.Exit(
        {"passed": 0, "failed": 1}.get(overall(results), 0 if allow_inconclusive else _INCONCLUSIVE)
    )
