import sys
from typing import TYPE_CHECKING, Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError

if TYPE_CHECKING:
    from toolglass.config.settings import Settings
    from toolglass.store.db.database import Database


def _show(settings: "Settings", database: "Database") -> None:
    from toolglass.relay.server import listen
    from toolglass.service.dashboard import serve_dashboard

    try:
        listener = listen(settings.host, settings.admin_port, "")
    except ToolglassError:  # a `serve` has the usual port
        listener = listen(settings.host, 0, "")
    with listener:
        print()
        serve_dashboard(settings, database, listener)


def demo(
    db: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="Keep the exchanges here, to try `show` and `sql` on them."),
    ] = None,
    serve: Annotated[
        bool | None,
        typer.Option("--serve/--no-serve", help="End by serving the dashboard.  [default: in a terminal]"),
    ] = None,
    output: options.FormatOption = Format.TABLE,
) -> None:
    """See a report with no model at hand, from recordings of real stacks."""
    import asyncio
    from tempfile import TemporaryDirectory

    from toolglass.api.connect import migrated
    from toolglass.cli.output import wrapped
    from toolglass.cli.progress import note
    from toolglass.cli.views.report import print_report
    from toolglass.config.settings import Settings
    from toolglass.experiments.demo import RUN, play, recordings
    from toolglass.store.query.filters import Filters
    from toolglass.store.query.report import build_report
    from toolglass.util.clock import now_us

    recorded, filters = recordings(), Filters(runs=[RUN], since_us=now_us())
    tell = print if output is Format.TABLE else note
    introduction = (
        f"These are recordings, not a live model: {len(recorded)} real exchanges of two small models with "
        "Ollama and llama.cpp, played through the relay."
    )
    tell(wrapped(introduction) + "\n")
    with TemporaryDirectory(prefix="toolglass-demo-") as scratch:
        settings = Settings.model_construct(db=db or f"{scratch}/demo.db")
        with migrated(settings) as database:
            asyncio.run(play(recorded, settings.db, database))
            print_report(
                build_report(database, filters, ["stack", "model", "channel"], "default", "beta"), output
            )
            if db is None:
                tell(
                    "\n"
                    + wrapped("To keep the exchanges and try `show` on them: toolglass demo --db demo.db")
                )
            if serve or (
                serve is None and output is Format.TABLE and sys.stdin.isatty() and sys.stdout.isatty()
            ):
                _show(settings, database)
