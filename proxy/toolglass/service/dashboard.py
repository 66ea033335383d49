"""Serves the dashboard: in the process that `serve` starts for it, or by itself with no relay."""

import asyncio
import gc
import os
import signal
import socket
import sys
from typing import Any

from toolglass.analysis.stats.intervals import warm_up
from toolglass.api.connect import existing
from toolglass.api.store import Store
from toolglass.config.location import locate
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.relay.http.server import listen, serving, url_of
from toolglass.service.supervisor import run_child
from toolglass.store.db.database import Database
from toolglass.web.app import dashboard_app
from toolglass.web.gateway import Gateway
from toolglass.web.site import Site
from toolglass_adapters.wire.jsonio import JsonObject

_NICENESS = 10


def _serve_until_stopped(settings: Settings, database: Database, listener: socket.socket) -> None:
    dashboard: Any = dashboard_app(Site(Store(settings, database), None))

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(Gateway(settings, dashboard, lambda: {"dashboard": "ready"}), listener):
            print(f"Dashboard of {database.location.name}: {url_of(listener)}/\nCtrl-C stops.", flush=True)
            await stop.wait()

    asyncio.run(until_signalled())


def serve_dashboard(settings: Settings, *, any_port: bool = False) -> None:
    """Serves an existing database's dashboard until Ctrl-C. With `any_port`, a port in use is no error."""
    with existing(settings, writable=True) as database:
        try:
            listener = listen(settings.host, settings.admin_port, "admin_port")
        except ToolglassError:
            if not any_port:
                raise
            listener = listen(settings.host, 0)
        with listener:
            _serve_until_stopped(settings, database, listener)


def _serve_for_parent(settings: Settings, options: JsonObject) -> None:
    async def until_orphaned(database: Database) -> None:
        app = dashboard_app(Site(Store(settings, database), options["base_url"]))
        async with serving(app, socket.socket(fileno=options["socket"])):
            await asyncio.to_thread(sys.stdin.read)

    warm_up("beta")  # now, and not while the first page waits
    gc.freeze()
    gc.set_threshold(20_000)  # a report makes many objects and no cycles
    with Database(locate(settings.db)) as database:
        asyncio.run(until_orphaned(database))


def main() -> None:
    """The dashboard's process, which `dashboard_proxy` starts."""
    os.nice(_NICENESS)  # where cores are few, traffic comes first
    run_child(_serve_for_parent)
