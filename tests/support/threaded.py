"""The relay in a thread of the test's own process, which starts ten times as fast as `serve` does."""

import asyncio
import threading
import time
from concurrent.futures import Future

import uvloop

from tests.support.running import eventually
from toolglass.api.connect import migrated, record_spooled
from toolglass.api.store import Store
from toolglass.relay.app import Relay
from toolglass.relay.http.server import listen, serving, url_of
from toolglass.service.proxy import Proxy
from toolglass.service.settings import service_settings
from toolglass.spool.writer import open_spool


class ThreadedProxy(Proxy):
    """It has no admin port and no recorder: whatever reads the store records what is spooled."""

    def __init__(self, upstream, waits=None, **given):
        Store.__init__(self, service_settings(upstream, None, **given))
        self._waits = waits
        with migrated(self.settings):
            started = Future()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._relay(started)), daemon=True)
        self._thread.start()
        self.url, self._ask_to_stop = started.result(30)

    async def _relay(self, started):
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        with listen("127.0.0.1", 0) as listener:
            async with (
                Relay(self.settings, open_spool(self.settings), self._waits) as relay,
                serving(relay, listener),
            ):
                self._witness = relay.witness
                started.set_result((url_of(listener), lambda: loop.call_soon_threadsafe(stop.set)))
                await stop.wait()

    def wait_for_the_witness(self):
        time.sleep(0.05)  # a reply ends just before its evidence is asked for
        eventually(lambda: not self._witness.pending, 60)

    @property
    def is_running(self):
        return self._thread.is_alive()

    def stop(self):
        if self.is_running:
            self._ask_to_stop()
            self._thread.join(60)
            record_spooled(self.settings, 0)
