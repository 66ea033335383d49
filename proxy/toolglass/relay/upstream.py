"""The relay's HTTP client, which adds, follows, decodes and remembers nothing.

All use of aiohttp's insides is here, and tests/relay holds each piece to its purpose.
"""

import asyncio
from collections.abc import Iterable
from functools import partial

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import RawResponseMessage
from multidict import CIMultiDict

from toolglass.config import Settings

# Shorter than the five seconds after which llama.cpp and vLLM close an idle connection. A request that
# meets a closing connection fails, and the relay never sends one twice.
_KEEP_ALIVE_S = 3
_CLOSE_AFTER_A_STREAM = ("llama.cpp",)
_MAX_HEADER = 2**16
_NO_CONTENT_TYPE = CIMultiDict({"Content-Type": None})


class _Request(aiohttp.ClientRequest):
    def update_auto_headers(self, _skipped: Iterable[str] | None) -> None:
        """Add none. `skip_auto_headers` does the same, but works out what to skip on every request."""
        self._skip_auto_headers = _NO_CONTENT_TYPE


class _Handler(ResponseHandler):
    def feed_data(self, data: tuple[RawResponseMessage, aiohttp.StreamReader], size: int = 0) -> None:
        """Some stacks promise keep-alive and then close after a stream. A request sent just then is lost."""
        if data[0].chunked and data[0].headers.get("server") in _CLOSE_AFTER_A_STREAM:
            self.force_close()
        super().feed_data(data, size)

    def connection_lost(self, exc: BaseException | None) -> None:
        """Left to itself, aiohttp ends a body cleanly at a reset, and waits forever after a bad chunk."""
        if self._payload is not None and not self._payload.is_eof():
            if exc:
                self._payload.set_exception(aiohttp.ClientConnectionError())
            elif self.exception():
                self._payload.set_exception(aiohttp.http.HttpProcessingError())
        super().connection_lost(exc)


def open_session(settings: Settings) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S)
    connector._factory = partial(_Handler, loop=asyncio.get_running_loop())  # type: ignore[assignment]
    session = aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(sock_connect=settings.connect_timeout, sock_read=settings.read_timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        request_class=_Request,
        auto_decompress=False,
        read_bufsize=2**16,
        max_line_size=_MAX_HEADER,
        max_field_size=_MAX_HEADER,
    )
    session._retry_connection = False
    return session


async def next_chunk(response: aiohttp.ClientResponse) -> bytes:
    """What has arrived of the body, or b"" at its end."""
    try:
        return await response.content.readany()
    except Exception:
        # aiohttp raises before it hands over what arrived ahead of the break.
        if unread := response.content._read_nowait(-1):
            return unread
        raise


def is_whole(body: aiohttp.StreamReader) -> bool:
    """Whether all of the body has been read, and it ended as it should."""
    return body.at_eof() and body.exception() is None
