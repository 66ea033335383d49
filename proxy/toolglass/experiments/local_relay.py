"""A private relay and recorder inside this process.

Requests that Toolglass makes itself go through it, and so take the very path that relayed ones do.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx

from toolglass.config import Settings
from toolglass.errors import DatabaseUnreachableError
from toolglass.experiments.versions import VersionedJudge
from toolglass.relay.app import Relay
from toolglass.relay.server import listen, serving, url_of
from toolglass.store.database import Database
from toolglass.store.location import spool_dir
from toolglass.store.recorder import Recorder
from toolglass.store.spool import Spool

_DRAIN_EVERY_S = 0.5


async def _keep_draining(recorder: Recorder, stop: asyncio.Event) -> None:
    while not stop.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _DRAIN_EVERY_S)
        with suppress(DatabaseUnreachableError):  # the spool keeps it for the next pass
            await asyncio.to_thread(recorder.drain)


@asynccontextmanager
async def local_relay(settings: Settings, database: Database) -> AsyncIterator[httpx.AsyncClient]:
    """Gives a client whose base URL is the relay. On leaving, all that it sent has been stored."""
    judge = VersionedJudge(settings.named_upstreams(), settings.version_lookup)
    relay = Relay(settings, Spool(spool_dir(settings)))
    with Recorder(database, spool_dir(settings), judge) as recorder, listen("127.0.0.1", 0, "") as listener:
        stop = asyncio.Event()
        draining = asyncio.create_task(_keep_draining(recorder, stop))
        limits = httpx.Limits(max_connections=None)
        usual = {"host": f"127.0.0.1:{settings.port}"}  # fixes quote it, and this relay will be gone by then
        try:
            async with (
                relay,
                serving(relay, listener),
                httpx.AsyncClient(
                    base_url=url_of(listener), timeout=None, limits=limits, headers=usual, trust_env=False
                ) as client,
            ):
                yield client
        finally:
            stop.set()
            await draining
            await asyncio.to_thread(recorder.drain)
