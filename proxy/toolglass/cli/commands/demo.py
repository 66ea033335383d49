import sys
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.cli.progress import note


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
    from tempfile import TemporaryDirectory

    from toolglass.api.demo import demo_settings, demo_size
    from toolglass.cli.output import wrapped
    from toolglass.cli.views.report import print_report

    tell = print if output is Format.TABLE else note
    introduction = (
        f"These are recordings, not a live model: {demo_size()} real exchanges of two small models with "
        "Ollama and llama.cpp, played through the relay."
    )
    tell(wrapped(introduction) + "\n")
    with TemporaryDirectory(prefix="toolglass-demo-") as scratch:
        place = db or f"{scratch}/demo.db"
        print_report(toolglass.demo(place), options.TableFormat(output))
        if db is None:
            tell("\n" + wrapped("To keep the exchanges and try `show` on them: toolglass demo --db demo.db"))
        in_a_terminal = output is Format.TABLE and sys.stdin.isatty() and sys.stdout.isatty()
        if serve or (serve is None and in_a_terminal):
            from toolglass.service.dashboard import serve_dashboard

            print()
            serve_dashboard(demo_settings(place), any_port=True)  # a `serve` may have the usual one
