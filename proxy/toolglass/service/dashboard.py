"""Serves the dashboard: in the process that `serve` starts for it, or by itself with no relay."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from typing import Any

from toolglass.analysis.stats.intervals import warm_up
from toolglass.config.location import locate
from toolglass.config.settings import Settings
from toolglass.relay.server import serving, url_of
from toolglass.store.db.database import Database
from toolglass.web.app import dashboard_app
from toolglass.web.gateway import Gateway
from toolglass.web.site import Site
from toolglass_adapters.wire.jsonio import loads

_NICENESS = 10


def serve_dashboard(settings: Settings, database: Database, listener: socket.socket) -> None:
    """Until Ctrl-C."""
    dashboard: Any = dashboard_app(Site(settings, database, None))

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(Gateway(settings, dashboard, lambda: {"dashboard": "ready"}), listener):
            print(f"Dashboard of {database.location.name}: {url_of(listener)}/\nCtrl-C stops.", flush=True)
            await stop.wait()

    asyncio.run(until_signalled())


def main() -> None:
    """`web.apart` describes how it is started."""
    logging.basicConfig(format="toolglass: %(message)s")
    os.nice(_NICENESS)  # where cores are few, traffic comes first
    warm_up("beta")  # now, and not while the first page waits
    options = loads(sys.stdin.readline())
    settings = Settings.model_validate(options["settings"])

    async def until_orphaned(database: Database) -> None:
        app = dashboard_app(Site(settings, database, options["base_url"]))
        async with serving(app, socket.socket(fileno=options["socket"])):
            await asyncio.to_thread(sys.stdin.read)

    gc.freeze()
    gc.set_threshold(20_000)  # a report makes many objects and no cycles
    with Database(locate(settings.db)) as database:
        asyncio.run(until_orphaned(database))
