"""The relay as an ASGI app. Recording can never fail or alter an exchange."""

import asyncio
from typing import Self

from toolglass.config.settings import Settings
from toolglass.relay.access import Hosts
from toolglass.relay.downstream import Harness, Message, Receive, Send
from toolglass.relay.recording import Recording
from toolglass.relay.routing import Channels, Router
from toolglass.relay.transfer import Shared, Transfer
from toolglass.relay.upstream import Upstreams
from toolglass.spool.writer import Spool

_ROTATE_EVERY_S = 2


class Relay:
    """Use as an async context manager, around the server that runs it."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self._router = Router(settings.named_upstreams(), default_is_named=settings.upstream is not None)

    async def __aenter__(self) -> Self:
        settings = self._settings
        self._shared = Shared(
            Upstreams(settings, self._router.routes.values()),
            self._router,
            Channels(settings),
            int(settings.max_body_mb * 2**20),
            Hosts(settings),
            [key.encode() for key in settings.client_keys],
            settings.guard,
        )
        self._rotating = asyncio.create_task(self._rotate())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._rotating.cancel()
        self._spool.close()
        await self._shared.upstreams.close()

    async def _rotate(self) -> None:
        """Prompts should not linger in the spool just because traffic is light."""
        while True:
            await asyncio.sleep(_ROTATE_EVERY_S)
            self._spool.rotate()
            self._spool.ledger.renew()
            await asyncio.to_thread(self._spool.measure)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        recording = Recording(self._spool, self._shared.max_body)
        harness = Harness(scope, receive, send, recording)
        try:
            await Transfer(self._shared, harness, recording).run()
        except asyncio.CancelledError:
            recording.finish("client_abort" if harness.hung_up else "cut_off")
            harness.break_off()
        except BaseException:
            recording.finish("cut_off")
            raise
