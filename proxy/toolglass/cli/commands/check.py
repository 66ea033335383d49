from pathlib import Path
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError
from toolglass.util import defaults

_INCONCLUSIVE = 3


def _bounds(given: list[str] | None, flag: str) -> list[tuple[str, str]]:
    for text in given or ():
        if "=" not in text:
            raise ToolglassError(f"{flag} {text!r} is not RATE=VALUE, as in fidelity=90%")
    return [(rate, value) for rate, _, value in (text.partition("=") for text in given or ())]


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
        str | None,
        typer.Option(
            metavar="RUN", help="Check for no regression against this run, or a time range such as 7d..1d."
        ),
    ] = None,
    rate: Annotated[
        list[str] | None,
        typer.Option(
            "--rate",
            metavar="RATE",
            help="For --baseline. Repeatable.  [default: delivered, tcr and success]",
        ),
    ] = None,
    margin: options.Margin = defaults.CHECK_MARGIN,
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
    by: options.By = defaults.BY,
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
    from toolglass.api.connect import settings_from
    from toolglass.cli.views.check import print_results, write_junit, write_markdown

    floors, ceilings = _bounds(at_least, "--min"), _bounds(at_most, "--max")
    limits = {key.strip(): value for key, _, value in (one.partition("=") for one in threshold or ())}
    store = toolglass.Store(settings_from(config, db))  # not opened yet, so that a bad option is named first
    result = store.check(
        run=run,
        at_least=floors,
        at_most=ceilings,
        baseline=baseline,
        rate=rate,
        margin=margin,
        guard=guard,
        threshold=limits,
        by=by,
        model=model,
        since=since,
    )
    print_results(result.checks, result.warnings, output)
    for path, write in ((junit, write_junit), (markdown, write_markdown)):
        if path:
            write(path, result.checks, result.warnings)
    raise typer.Exit(
        {"passed": 0, "failed": 1}.get(result.status, 0 if allow_inconclusive else _INCONCLUSIVE)
    )
