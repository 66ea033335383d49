from pathlib import Path
from typing import Annotated

import typer

from toolglass.cli import options


def serve(
    upstream: options.Upstreams = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: Annotated[
        int | None, typer.Option(help="The relay's port; 0 takes a free one.  [default: 8400]")
    ] = None,
    admin_port: Annotated[
        int | None,
        typer.Option(help="The port of the dashboard, the API and health checks.  [default: 8401]"),
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="For requests that name none.  [default: native]")
    ] = None,
    witness: options.WitnessOption = None,
    db: options.Db = None,
    spool_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where records wait.  [default: beside the database]")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="How many processes relay.  [default: 1]")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no line for each exchange.")] = False,
    no_relay: Annotated[
        bool, typer.Option("--no-relay", help="Only show the dashboard of an existing database.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Relay a harness's traffic to its serving stack, and record it."""
    from toolglass.service.settings import service_settings

    given = {"host": host, "port": port, "admin_port": admin_port, "channel": channel, "spool_dir": spool_dir}
    settings = service_settings(
        upstream, config, relays=not no_relay, db=db, workers=workers, witness=witness, **given
    )
    if no_relay:
        from toolglass.service.dashboard import serve_dashboard

        serve_dashboard(settings)
    else:
        from toolglass.service.main import run_service

        run_service(settings, quiet)
