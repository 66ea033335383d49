"""The relay as an ASGI app. Recording can never fail or alter an exchange."""

import asyncio
from collections.abc import Iterable
from typing import Self

import aiohttp
from multidict import CIMultiDict

from toolglass.config import Settings
from toolglass.relay.harness import Harness, Message, Receive, Send
from toolglass.relay.recording import Recording
from toolglass.relay.routing import Router
from toolglass.relay.transfer import Shared, Transfer
from toolglass.store.spool import Spool

_ROTATE_EVERY_S = 2
# Shorter than the five seconds after which llama.cpp and vLLM close an idle connection. A request that
# meets a closing connection fails, and the relay never sends one twice.
_KEEP_ALIVE_S = 3
_MAX_HEADER = 2**16
_NO_CONTENT_TYPE = CIMultiDict({"Content-Type": None})


class _Request(aiohttp.ClientRequest):
    def update_auto_headers(self, _skipped: Iterable[str] | None) -> None:
        """Add none. `skip_auto_headers` does the same, but works out what to skip on every request."""
        self._skip_auto_headers = _NO_CONTENT_TYPE


def _session(settings: Settings) -> aiohttp.ClientSession:
    """A client that adds, follows, decodes and remembers nothing."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
        timeout=aiohttp.ClientTimeout(sock_connect=settings.connect_timeout, sock_read=settings.read_timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        request_class=_Request,
        auto_decompress=False,
        read_bufsize=2**16,
        max_line_size=_MAX_HEADER,
        max_field_size=_MAX_HEADER,
    )


class Relay:
    """Use as an async context manager, around the server that runs it."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self._router = Router(settings.named_upstreams(), default_is_named=settings.upstream is not None)

    async def __aenter__(self) -> Self:
        max_body = int(self._settings.max_body_mb * 2**20)
        self._shared = Shared(_session(self._settings), self._router, self._settings.channel, max_body)
        self._rotating = asyncio.create_task(self._rotate())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._rotating.cancel()
        self._spool.rotate()
        await self._shared.session.close()

    async def _rotate(self) -> None:
        """Prompts should not linger in the spool just because traffic is light."""
        while True:
            await asyncio.sleep(_ROTATE_EVERY_S)
            self._spool.rotate()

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
