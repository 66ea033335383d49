import sys
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.progress import TERMINAL, note
from toolglass.util import defaults
from toolglass.util.text import count


def generate(
    path: options.OutputFile = None,
    cases: Annotated[int, typer.Option(min=1, help="How many to write.")] = defaults.GENERATED_CASES,
    seed: options.FileSeed = defaults.SEED,
) -> None:
    """Write a suite of invented cases to train on, half of which want a call."""
    toolglass.generate(path or sys.stdout.buffer, cases=cases, seed=seed, monitor=TERMINAL)
    note(f"Wrote {count(cases, 'case')}.")
