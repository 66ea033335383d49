from typing import TYPE_CHECKING, Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError

if TYPE_CHECKING:
    from toolglass.store.db.database import Database
    from toolglass.store.query.detail import ExchangeDetail


def _chosen(
    database: "Database", exchange_id: str | None, run: str | None, sample: int
) -> list["ExchangeDetail"]:
    from toolglass.recorder.observations import sample_of_failures
    from toolglass.store.query.detail import load_detail
    from toolglass.store.query.selection import Selection
    from toolglass.util.text import storable

    if (exchange_id is None) == (run is None):
        raise ToolglassError("give an exchange's id, or else --run NAME for a sample of its failures")
    ids = (
        [storable(exchange_id.strip())]
        if exchange_id
        else sample_of_failures(database, Selection(run or ""), sample)
    )
    details = [load_detail(database, one) for one in ids]
    for detail in details:
        if (state := detail.row["body_state"]) != "exact":
            raise ToolglassError(
                f"exchange {detail.exchange.id} cannot be sent again: its body_state is {state}"
            )
    return details


def explain(
    exchange_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="An exchange's id, the start or end of one, or `last`."),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Explain a sample of the failures of this run or group."),
    ] = None,
    sample: Annotated[int, typer.Option(min=1, help="How many of the run's failures.")] = 5,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The stack to ask.  [default: the one that answered]")
    ] = None,
    tries: Annotated[
        int, typer.Option(min=1, max=100, help="The most samples to draw for one that fails the same way.")
    ] = 3,
    full: Annotated[
        bool, typer.Option("--full", help="Print the rendered prompt, and all texts whole.")
    ] = False,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Ask the stack what the model saw and said in an exchange, and keep that as evidence."""
    from toolglass.api.connect import existing
    from toolglass.cli.progress import note
    from toolglass.cli.sending import INTERRUPTED, send
    from toolglass.cli.views.explain import print_explanations
    from toolglass.config.settings import load_settings
    from toolglass.experiments.explain.batch import ExplainBatch
    from toolglass.store.query.detail import load_detail

    settings = load_settings(config, db=db)
    with existing(settings, writable=True) as database:
        before = {detail.exchange.id: detail for detail in _chosen(database, exchange_id, run, sample)}
        if not before:
            note(f"{run} has no failure that the stack could be asked about.")
            print_explanations([], output, full, single=False)
            return
        job = ExplainBatch(
            [detail.exchange for detail in before.values()], database, settings, upstream, tries
        )
        workers = send(job.settings, database, job.run, "Asking the stack", len(before))
        pairs = [(before[one], load_detail(database, one)) for one in job.finished]
    if pairs:
        print_explanations(pairs, output, full, single=run is None)
    if job.problems:
        raise ToolglassError(job.problems[0])
    raise typer.Exit(INTERRUPTED if workers.stopping else 0)
