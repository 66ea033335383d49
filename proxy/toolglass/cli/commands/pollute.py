from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.errors import ToolglassError


def pollute(
    suite: Annotated[
        str, typer.Argument(metavar="SUITE", help="A suite, BFCL or When2Call file, or `basics`.")
    ],
    path: options.Output = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed writes the same file.")] = 0,
    intervention: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this intervention. Repeatable.")
    ] = None,
    limit: options.Limit = None,
    answers: options.Answers = None,
) -> None:
    """Write a suite in three views: as it is, with misleading history, and with only the deciding facts."""
    from toolglass.cli.destination import destination
    from toolglass.cli.progress import Complaints, counted, note
    from toolglass.experiments.pollution import INTERVENTIONS, views_of
    from toolglass.experiments.run.suites import suite_path
    from toolglass.experiments.tasks import GENERATORS
    from toolglass.recorder.files import load_suite
    from toolglass.util.jsonout import as_json
    from toolglass.util.text import count
    from toolglass_adapters.formats.suites import write_case

    if unknown := set(intervention or ()) - INTERVENTIONS.keys():
        raise ToolglassError(
            f"there is no intervention {min(unknown)!r}; choose from {', '.join(INTERVENTIONS)}"
        )
    if suite in GENERATORS and not Path(suite).is_file():
        raise ToolglassError(f"{suite} is executable tasks, which have no gold for a turn to keep")
    if path and path.resolve() == suite_path(suite).resolve():
        raise ToolglassError(f"--output {path} is the suite itself")
    complaints, fitted = Complaints(suite), Counter[str]()
    cases = load_suite(suite_path(suite), answers, complaints)
    cases = [case for case in cases if case.tags.get("view") not in ("polluted", "oracle")][:limit]
    if not cases:
        raise ToolglassError(f"{suite} holds only views that are polluted or oracles already")
    with destination(path) as file:
        for [case] in counted("Polluting", len(cases), ([case] for case in cases)):
            for view in views_of(case, seed, intervention or INTERVENTIONS):
                file.write(as_json(write_case(view), None).encode() + b"\n")
                fitted.update([view.tags["intervention"]] if view.tags["view"] == "polluted" else [])
    note(
        f"Wrote {count(len(cases), 'original')}, as many oracles, and "
        f"{count(fitted.total(), 'polluted case')}:"
    )
    for name in intervention or INTERVENTIONS:
        note(f"{fitted[name]:>9,}  {name}")
    complaints.finish("case")
