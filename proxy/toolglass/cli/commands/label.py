from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import BAD_INPUT
from toolglass.cli.options import Format
from toolglass.cli.progress import TERMINAL


def label(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A suite, or rewards as CSV or JSON Lines.")],
    db: options.Db = None,
    answers: options.Answers = None,
    run: options.Runs = None,
    model: options.Models = None,
    since: options.Since = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Attach gold or rewards to traffic that is already recorded, and say what matched."""
    from toolglass.cli.output import print_counts

    done = toolglass.open(db, config=config).label(
        file, answers=answers, run=run, model=model, since=since, monitor=TERMINAL
    )
    print_counts(done.counts | {"bad_lines": len(done.bad_lines)}, output)
    if done.bad_lines:
        raise typer.Exit(BAD_INPUT)
