import sys
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import exit_for_bad_cases
from toolglass.cli.progress import TERMINAL, note
from toolglass.util import defaults
from toolglass.util.text import count


def pollute(
    suite: Annotated[
        str, typer.Argument(metavar="SUITE", help="A suite, BFCL or When2Call file, or `basics`.")
    ],
    path: options.OutputFile = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed writes the same file.")] = defaults.SEED,
    intervention: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this intervention. Repeatable.")
    ] = None,
    limit: options.Limit = None,
    answers: options.Answers = None,
) -> None:
    """Write a suite in three views: as it is, with misleading history, and with only the deciding facts."""
    done = toolglass.pollute(
        suite,
        path or sys.stdout.buffer,
        seed=seed,
        intervention=intervention,
        limit=limit,
        answers=answers,
        monitor=TERMINAL,
    )
    polluted = count(sum(done.polluted.values()), "polluted case")
    note(f"Wrote {count(done.originals, 'original')}, as many oracles, and {polluted}:")
    for name, number in done.polluted.items():
        note(f"{number:>9,}  {name}")
    exit_for_bad_cases(done.bad_lines)
