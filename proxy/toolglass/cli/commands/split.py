from pathlib import Path
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import exit_for_bad_cases
from toolglass.cli.progress import TERMINAL, note
from toolglass.util import defaults
from toolglass.util.text import count


def split(
    suite: options.Suite,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")],
    test: Annotated[
        str, typer.Option(metavar="SHARE", help="The share to measure the result on.")
    ] = defaults.TEST_SHARE,
    validation: Annotated[
        str, typer.Option(metavar="SHARE", help="The share to choose settings on.")
    ] = defaults.VALIDATION_SHARE,
    seed: options.FileSeed = defaults.SEED,
    answers: options.Answers = None,
) -> None:
    """Split a suite into train, validation and test, holding out whole cases and whole tools."""
    done = toolglass.split(
        suite, output, test=test, validation=validation, seed=seed, answers=answers, monitor=TERMINAL
    )
    for name, part in done.parts.items():
        tools = "" if name == "train" else f", with {count(len(part.held_out_tools), 'tool')} held out"
        note(f"{part.path}: {count(part.cases, 'case')}, of which {part.wanting_calls:,} want a call{tools}")
    exit_for_bad_cases(done.bad_lines)
