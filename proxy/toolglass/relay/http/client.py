"""The relay's side of the upstream: aiohttp's pool, writer and parser, without its session.

A session's redirects, cookies, retries and default headers are all unwanted here, and took a quarter of the
relay's time. tests/relay holds each use of aiohttp's insides to its purpose.
"""

import asyncio
import fcntl
import os
import termios
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import partial

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from toolglass.config.settings import Settings
from toolglass.relay.headers import RawHeaders, for_harness
from toolglass.relay.http.failures import BadHeadError, NotHttpError
from toolglass.relay.http.reply_heads import head_end, with_one_length
from toolglass.relay.routing import Route
from toolglass_adapters import stacks
from toolglass_adapters.wire.headers import Headers

# Shorter than the five seconds after which llama.cpp and vLLM close an idle connection. A request that
# meets a closing connection fails, unless the relay can be sure that it never arrived.
_KEEP_ALIVE_S = 3
_MAX_HEADER = 2**16
_AT_ONCE = 2**20
_BATCH_S = 0.016  # a frame of a screen
_QUICK_S = 0.004
_QUICK_READS = 8  # the last few events of any stream come together
_BACKLOG_BYTES = 2**14  # with this much to read at once, waiting would only slow the stream


class _Handler(ResponseHandler):
    is_idle = is_reused = is_http = closed_before_the_request = _has_spoken = _has_paused = False
    _head: bytes | None = None
    on_data: Callable[[], None] | None = None
    """Called when what was read from the socket has been parsed."""

    def await_a_reply(self) -> None:
        self.is_reused, self.is_idle, self.is_http = self.is_idle, False, False
        self._head, self._has_spoken, self._has_paused = b"", False, False

    def _with_a_sound_head(self, data: bytes) -> bytes:
        """Holds a head back until it is whole."""
        assert self._head is not None
        data, self._head, self._has_spoken = self._head + data, None, True
        if not b"HTTP/".startswith(data[:5]):
            return data
        self.is_http = True
        if (end := head_end(data)) is None:
            self._head = data if len(data) < _AT_ONCE else None
            return b"" if self._head else data
        if data[9:10] == b"1" and data[9:12] != b"101":  # the real one follows
            self._head = b""
            return data[:end] + (self._with_a_sound_head(data[end:]) if data[end:] else b"")
        return with_one_length(data[:end]) + data[end:]

    def data_received(self, data: bytes) -> None:
        """Drops a connection that speaks while it is idle.

        What comes unasked would be taken for the reply to the next request, whoever sends that.
        """
        if self.is_idle and data:
            self.abort()
        elif self._head is None or not data or (data := self._with_a_sound_head(data)):
            super().data_received(data)
            if self.on_data and data:
                self.on_data()

    def pause_reading(self) -> None:
        self._has_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        """aiohttp runs the parser again for each chunk taken, but only a paused one holds data back."""
        if self._has_paused:
            super().resume_reading(resume_parser)

    def _look_at_the_socket(self, exc: BaseException | None) -> None:
        """Finds what only the kernel knows of a connection that is ending."""
        transport = self.transport
        if transport is None or self.is_idle or transport.get_extra_info("sslcontext"):
            return
        with suppress(OSError, AttributeError):
            fd = transport.get_extra_info("socket").fileno()
            # A server that refuses a large body answers and closes, and the failed write hides its answer.
            with suppress(OSError):
                while exc and (data := os.read(fd, _AT_ONCE)):
                    self.data_received(data)
            # Its FIN acknowledges all that it had received. A reset shows nothing.
            if not self._has_spoken and (exc is None or isinstance(exc, BrokenPipeError)):
                self.closed_before_the_request = any(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4)))

    def connection_lost(self, exc: BaseException | None) -> None:
        """Fails a body that is not complete.

        Left to itself, aiohttp ends a body cleanly at a reset, and waits forever after a bad chunk.
        """
        self._look_at_the_socket(exc)
        if self._payload is not None and not self._payload.is_eof():
            if exc:
                self._payload.set_exception(aiohttp.ClientConnectionError())
            elif self.exception():
                self._payload.set_exception(HttpProcessingError())
        super().connection_lost(exc)


class UpstreamReply:
    """One request's hold on a connection. It must be closed."""

    _head: RawResponseMessage
    _body: aiohttp.StreamReader

    def __init__(self, connection: Connection, handler: _Handler) -> None:
        self._connection, self._handler = connection, handler
        self._uploading: asyncio.Task[None] | None = None
        self._quick_reads, self.batches = 0, False
        """Whether the chunks of a very fast stream are left to gather for a moment."""

    async def _write(self, writer: StreamWriter, piece: bytes) -> None:
        """Writes one piece of the request.

        The time-out runs while the upstream is not reading, but not while the harness is not sending.
        """
        self._handler.start_timeout()
        await writer.write(piece)
        self._handler._drop_timeout()

    async def _upload(self, writer: StreamWriter, start: bytes, rest: AsyncIterator[bytes] | None) -> None:
        with suppress(OSError, aiohttp.ClientError):  # the reader hears of it too, or has an early answer
            for at in range(0, len(start), _AT_ONCE):
                await self._write(writer, start[at : at + _AT_ONCE])
            if rest is not None:
                async for piece in rest:
                    await self._write(writer, piece)
            self._handler.start_timeout()
            await writer.write_eof()

    async def send(self, writer: StreamWriter, body: bytes, rest: AsyncIterator[bytes] | None) -> None:
        """Sends the request.

        Returns with the reply's head, which may come before all of the request has gone.
        """
        if rest is None and len(body) <= _AT_ONCE:
            await writer.write(body, drain=False)
            self._handler.start_timeout()
        else:
            self._uploading = asyncio.create_task(self._upload(writer, body, rest))
        try:
            self._head, self._body = await self._handler.read()
            while self._head.code < 200 and self._head.code != 101:
                if self._uploading is None or self._uploading.done():
                    self._handler.start_timeout()  # aiohttp stopped it, as for a final reply
                self._head, self._body = await self._handler.read()
        except HttpProcessingError as error:
            raise (BadHeadError if self._handler.is_http else NotHttpError) from error
        # Some stacks promise keep-alive and then close after a stream. A request sent just then is lost.
        server = self._head.chunked and self._head.headers.get("server")
        if server and any(server == stack.closes_after_stream for stack in stacks.STACKS):
            self._handler.force_close()
        self._body.on_eof(self.close)

    @property
    def status(self) -> int:
        return self._head.code

    @property
    def headers(self) -> RawHeaders:
        """Those that cross the relay."""
        return for_harness(self._head.code, self._head.raw_headers)

    @property
    def length(self) -> int:
        """That of the body, or -1 if it is not declared."""
        return int(self._head.headers.get("content-length", -1))

    @property
    def is_all_read(self) -> bool:
        """Whether the body has all been read, and ended as it should."""
        return self._body.at_eof() and self._body.exception() is None

    async def _gather(self) -> None:
        """Decoding events together costs far less than waking up for each."""
        if (transport := self._connection.transport) and transport.is_reading():
            transport.pause_reading()
            await asyncio.sleep(_BATCH_S)
            if not transport.is_closing():
                transport.resume_reading()

    async def next_chunk(self) -> bytes:
        """What has arrived of the body, or b"" at its end."""
        if self._quick_reads >= _QUICK_READS:
            await self._gather()
        began = self.batches and time.monotonic()
        try:
            chunk = await self._body.readany()
        except Exception:
            # aiohttp raises before it hands over what arrived ahead of the break.
            if unread := self._body._read_nowait(-1):
                return unread
            raise
        is_quick = began and time.monotonic() - began < _QUICK_S and len(chunk) < _BACKLOG_BYTES
        self._quick_reads = self._quick_reads + 1 if is_quick else 0
        return chunk

    async def hand_over(self, take: Callable[[bytes], None], is_ready: Callable[[], bool]) -> None:
        """Gives chunks to `take` straight from the socket's callback, which spares waking a task for each.

        It returns when the body ends or fails, or `take` is not ready. `next_chunk` has what is left.
        """
        body, handler = self._body, self._handler

        def on_data() -> None:
            while body._buffer and not body.is_eof() and is_ready():
                take(body._read_nowait_chunk(-1))
            if body._buffer and (waiter := body._eof_waiter) and not waiter.done():
                waiter.set_result(None)

        if body._buffer or body.exception() or body.is_eof():
            return
        handler.on_data = on_data
        try:
            with suppress(Exception):  # `next_chunk` raises it, after what came before
                await body.wait_eof()
        finally:
            if handler.on_data is on_data:  # the connection may serve another request by now
                handler.on_data = None

    def close(self) -> None:
        """Lets go of the connection.

        The connection is kept only if the request has all gone and the reply has all come.
        """
        if self._connection.protocol is None:
            return
        transport, was_uploading = self._handler.transport, self._uploading and self._uploading.cancel()
        if transport and transport.get_write_buffer_size():
            self._handler.abort()  # closing would wait for an upstream that may never read it
            self._connection.close()
        elif was_uploading or not hasattr(self, "_head"):
            self._connection.close()
        else:
            self._handler.is_idle = True
            self._connection.release()


class UpstreamPool:
    def __init__(self, settings: Settings, routes: Iterable[Route]) -> None:
        self._loop, self._read_timeout = asyncio.get_running_loop(), settings.read_timeout
        self._timeout = aiohttp.ClientTimeout(sock_connect=settings.connect_timeout)
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S)
        self._pool._factory = partial(_Handler, loop=self._loop)  # type: ignore[assignment]
        # The pool reads where to connect from a request. These are never sent.
        self._places = {
            route: aiohttp.ClientRequest("GET", URL(route.address), ssl=route.tls, loop=self._loop)
            for route in routes
        }

    async def close(self) -> None:
        await self._pool.close()

    async def _connect(self, place: aiohttp.ClientRequest) -> tuple[Connection, _Handler]:
        while True:
            try:
                connection = await self._pool.connect(place, [], self._timeout)
            except TimeoutError as error:
                raise aiohttp.ConnectionTimeoutError from error
            handler = connection.protocol
            assert isinstance(handler, _Handler)
            if not (handler.is_idle and handler.should_close):  # a surplus reply came with the last one's end
                handler.await_a_reply()
                return connection, handler
            connection.close()

    async def ask(
        self,
        route: Route,
        method: str,
        target: str,
        headers: Headers,
        body: bytes,
        rest: AsyncIterator[bytes] | None = None,
    ) -> UpstreamReply:
        """Sends a request, and returns with its reply's head.

        `rest` is what follows `body`, if that is not all.
        """
        place = self._places[route]
        connection, handler = await self._connect(place)
        answer, writer = UpstreamReply(connection, handler), StreamWriter(handler, self._loop)
        try:
            handler.set_response_params(
                skip_payload=method == "HEAD",
                read_until_eof=True,
                auto_decompress=False,
                read_timeout=self._read_timeout,
                read_bufsize=2**16,
                max_line_size=_MAX_HEADER,
                max_field_size=_MAX_HEADER,
            )
            sent = CIMultiDict(host=place.headers["host"])
            sent.extend(headers)
            if rest is not None and "content-length" not in sent:
                sent["transfer-encoding"] = "chunked"
                writer.enable_chunking()
            elif "content-length" not in sent and (body or method not in aiohttp.ClientRequest.GET_METHODS):
                sent["content-length"] = str(len(body))
            await writer.write_headers(f"{method} {target} HTTP/1.1", sent)
            await answer.send(writer, body, rest)
        except BaseException as error:
            answer.close()
            is_unsent = handler.is_reused and handler.closed_before_the_request
            if is_unsent and rest is None and isinstance(error, Exception):
                return await self.ask(route, method, target, headers, body, rest)
            raise
        return answer
