"""The relay as an ASGI app. Recording can never fail or alter an exchange."""

import asyncio
from typing import Self

from toolglass.config.settings import Settings
from toolglass.relay.context import RelayContext
from toolglass.relay.http.downstream import AsgiMessage, AsgiReceive, AsgiSend, Downstream
from toolglass.relay.recording import Recording
from toolglass.relay.routing import Router
from toolglass.relay.transfer import Transfer
from toolglass.relay.witness import WitnessWaits
from toolglass.spool.writer import Spool

_ROTATE_EVERY_S = 2


class Relay:
    """The relay's ASGI app. Use as an async context manager, around the server that runs it."""

    def __init__(self, settings: Settings, spool: Spool, waits: WitnessWaits | None = None) -> None:
        self._settings, self._spool, self._waits = settings, spool, waits or WitnessWaits()
        self._router = Router(settings)

    async def __aenter__(self) -> Self:
        self._shared = RelayContext(self._settings, self._router, self._spool, self._waits)
        self.witness, self.upstreams = self._shared.witness, self._shared.upstreams
        self._rotating = asyncio.create_task(self._rotate())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.witness.close()
        self._rotating.cancel()
        self._shared.lessons.close()
        self._spool.close()
        await self.upstreams.aclose()

    async def _rotate(self) -> None:
        """Starts a new spool file every few seconds.

        Prompts should not linger in the spool just because traffic is light.
        """
        while True:
            await asyncio.sleep(_ROTATE_EVERY_S)
            self._spool.rotate()
            self._spool.losses.renew()
            await asyncio.to_thread(self._spool.measure)

    async def __call__(self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend) -> None:
        recording = Recording(self._spool, self._shared.max_body)
        downstream = Downstream(scope, receive, send, recording)
        transfer = None
        try:
            await (transfer := Transfer(self._shared, downstream, recording)).run()
        except asyncio.CancelledError:
            downstream.recording.finish("client_abort" if downstream.hung_up else "cut_off")
            downstream.break_off()
        except BaseException:
            downstream.recording.finish("cut_off")
            raise
        finally:
            if transfer:
                transfer.close()
