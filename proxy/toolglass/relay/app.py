"""The relay as an ASGI app. Recording can never fail or alter an exchange."""

import asyncio
from typing import Self

from toolglass.config.settings import Settings
from toolglass.relay.access import Hosts
from toolglass.relay.context import RelayContext
from toolglass.relay.http.downstream import AsgiMessage, AsgiReceive, AsgiSend, Downstream
from toolglass.relay.recording import Recording
from toolglass.relay.routing import Channels, Router
from toolglass.relay.transfer import Transfer
from toolglass.relay.upstreams import Upstreams
from toolglass.relay.witness import Witness, WitnessWaits
from toolglass.spool.lessons import LessonFiles
from toolglass.spool.writer import Spool
from toolglass.upstream.state import UpstreamState

_ROTATE_EVERY_S = 2


class Relay:
    """The relay's ASGI app. Use as an async context manager, around the server that runs it."""

    def __init__(self, settings: Settings, spool: Spool, waits: WitnessWaits | None = None) -> None:
        self._settings, self._spool, self._waits = settings, spool, waits or WitnessWaits()
        self._router = Router(settings)
        self.upstreams = Upstreams(
            settings, {route: UpstreamState() for route in self._router.routes.values()}
        )

    async def __aenter__(self) -> Self:
        settings = self._settings
        await self.upstreams.__aenter__()
        self.witness = Witness(settings, self._spool, self.upstreams, self._waits)
        self._shared = RelayContext(
            self.upstreams,
            self._router,
            Channels(settings),
            int(settings.max_body_mb * 2**20),
            Hosts(settings),
            {key.encode(): name for key, name in settings.key_names.items()},
            settings.guard,
            self.witness,
            LessonFiles(self._spool.directory),
            settings.replay_timeout,
            settings.wrapped,
        )
        self._rotating = asyncio.create_task(self._rotate())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.witness.close()
        self._rotating.cancel()
        self._shared.lessons.close()
        self._spool.close()
        await self.upstreams.__aexit__()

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
