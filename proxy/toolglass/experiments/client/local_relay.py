"""A private relay and recorder inside this process.

Requests that Toolglass makes itself go through it, and so take the very path that relayed ones do.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx

from toolglass.config.location import spool_dir
from toolglass.config.settings import Settings
from toolglass.errors import DatabaseUnreachableError
from toolglass.recorder.drain import Recorder
from toolglass.recorder.stack_lookup import VersionedJudge
from toolglass.relay.access import KEY_HEADER
from toolglass.relay.app import Relay
from toolglass.relay.http.server import listen, serving, url_of
from toolglass.relay.witness import WitnessWaits
from toolglass.spool.writer import open_spool
from toolglass.store.db.database import Database

_DRAIN_EVERY_S = 0.5
_WAITS = WitnessWaits(look_up_s=5, quiet_s=0)  # no harness is waiting


class LocalRelay:
    def __init__(self, client: httpx.AsyncClient, recorder: Recorder, relay: Relay) -> None:
        self.client = client
        """Its base URL is the relay."""
        self._recorder, self._draining, self.relay = recorder, asyncio.Lock(), relay

    async def stored(self) -> None:
        """Returns once every exchange that has ended is in the database."""
        async with self._draining:
            work = asyncio.create_task(asyncio.to_thread(self._recorder.drain))
            try:
                await asyncio.shield(work)
            except (
                asyncio.CancelledError
            ):  # a thread cannot be cancelled, and the recorder takes one at a time
                await asyncio.wait([work])
                raise

    async def keep_storing(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _DRAIN_EVERY_S)
            with suppress(DatabaseUnreachableError):  # the spool keeps it for the next pass
                await self.stored()


@asynccontextmanager
async def local_relay(settings: Settings, database: Database) -> AsyncIterator[LocalRelay]:
    """A private relay and recorder. On leaving, all that was sent has been stored."""
    judge = VersionedJudge(settings)
    key = secrets.token_hex()  # the relay may add an upstream's key, and other users can reach its port
    relay = Relay(settings.model_copy(update={"client_keys": [key]}), open_spool(settings), _WAITS)
    with Recorder(database, spool_dir(settings), judge) as recorder, listen("127.0.0.1", 0) as listener:
        limits = httpx.Limits(max_connections=None)
        usual = {"host": f"127.0.0.1:{settings.port}"}  # fixes quote it, and this relay will be gone by then
        client = httpx.AsyncClient(
            base_url=url_of(listener),
            timeout=None,
            limits=limits,
            headers=usual | {KEY_HEADER: key},
            trust_env=False,
        )
        local, stop = LocalRelay(client, recorder, relay), asyncio.Event()
        storing = asyncio.create_task(local.keep_storing(stop))
        try:
            async with relay, serving(relay, listener), client:
                try:
                    yield local
                except BaseException:
                    relay.witness.give_up()
                    raise
                await relay.witness.settled()
        finally:
            stop.set()
            await storing
            await local.stored()
