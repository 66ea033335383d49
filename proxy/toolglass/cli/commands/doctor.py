from functools import partial
from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError


def doctor(
    model: Annotated[list[str], typer.Option(metavar="NAME", help="The model to check. Repeatable.")],
    upstream: options.Targets = None,
    max_tokens: Annotated[
        int, typer.Option(min=16, help="For each reply. Raise it for a model that reasons first.")
    ] = 128,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Check that a stack and model can call tools, and say what to change.

    The exit status is 1 if a harness would not get valid calls there.
    """
    from toolglass.api.connect import migrated
    from toolglass.cli.sending import INTERRUPTED, send
    from toolglass.cli.views.doctor import print_examinations
    from toolglass.config.settings import load_settings
    from toolglass.experiments.client.targets import targets_of
    from toolglass.experiments.doctor import STEPS, DoctorResult, examine_all

    settings, targets = targets_of(load_settings(config, db=db), upstream or [], model, ["native"])
    results: list[DoctorResult] = []
    with migrated(settings) as database:
        work = partial(examine_all, targets, max_tokens, results)
        workers = send(settings, database, work, "Checking", STEPS * len(targets))
    if any(result.with_status("unchecked").keys() != result.checks.keys() for result in results):
        print_examinations(results, settings.port, output)
    if workers.stopping:
        raise typer.Exit(INTERRUPTED)
    if errors := [
        f"{result.model} at {result.upstream}: {result.error}" for result in results if result.error
    ]:
        raise ToolglassError("; ".join(errors))
    if unserved := [name for name in model if all(result.model != name for result in results)]:
        raise ToolglassError(f"no upstream lists the model {unserved[0]!r}")
    raise typer.Exit(0 if all(result.works for result in results) else 1)
