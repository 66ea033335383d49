import sys
from enum import StrEnum
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import exit_for_bad_cases
from toolglass.cli.progress import TERMINAL, note
from toolglass.util import defaults
from toolglass.util.text import count


class PolluteFormat(StrEnum):
    SUITE = "suite"
    TRIPLES = "triples"


def pollute(
    suite: options.Suite,
    path: options.OutputFile = None,
    output: Annotated[
        PolluteFormat, typer.Option("--format", help="A suite for `run`, or triples for `train`.")
    ] = PolluteFormat.SUITE,
    seed: options.FileSeed = defaults.SEED,
    intervention: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this intervention. Repeatable.")
    ] = None,
    per_case: Annotated[
        int | None, typer.Option(min=1, help="At most so many polluted copies of a case, chosen by the seed.")
    ] = None,
    crossed: Annotated[
        bool,
        typer.Option(
            help="Put every intervention on cases of both kinds, so that none gives the answer away."
        ),
    ] = True,
    limit: options.Limit = None,
    answers: options.Answers = None,
) -> None:
    """Write a suite in three views: as it is, with misleading history, and as the state that decides it."""
    done = toolglass.pollute(
        suite,
        path or sys.stdout.buffer,
        seed=seed,
        intervention=intervention,
        per_case=per_case,
        crossed=crossed,
        format=output.value,
        limit=limit,
        answers=answers,
        monitor=TERMINAL,
    )
    polluted, originals = sum(done.polluted.values()), count(done.originals, "original")
    if output is PolluteFormat.TRIPLES:
        note(f"Wrote {count(polluted, 'triple')}, from {originals}:")
    else:
        note(f"Wrote {originals}, as many oracles, and {count(polluted, 'polluted case')}:")
    for name, number in done.polluted.items():
        note(f"{number:>9,}  {name}")
    exit_for_bad_cases(done.bad_lines)
