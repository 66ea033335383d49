"""The harness's side of one exchange: its request body, its reply, and noticing when it hangs up."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias

from toolglass.relay.headers import RawHeaders
from toolglass.relay.http.connection import Connection
from toolglass.relay.recording import REQUEST, Recording

AsgiMessage: TypeAlias = MutableMapping[str, Any]
AsgiReceive: TypeAlias = Callable[[], Awaitable[AsgiMessage]]
AsgiSend: TypeAlias = Callable[[AsgiMessage], Awaitable[None]]


class Downstream:
    """The harness's end of one exchange.

    A hang-up cancels the task that made this object, wherever that task is waiting.
    """

    def __init__(
        self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend, recording: Recording
    ) -> None:
        self.scope, self._receive, self._send, self.recording = scope, receive, send, recording
        self._task = asyncio.current_task()
        self.connection: Connection = scope["state"]["connection"]
        self.connection.on_lost = self._hang_up
        self.more_body = True
        self.hung_up = False

    def _hang_up(self) -> None:
        if not self.hung_up and self._task:
            self.hung_up = True
            self._task.cancel()

    async def _next_piece(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            self._hang_up()
            await asyncio.Future()  # half a body must never be sent on as a whole one
        self.connection.keep_listening()
        self.more_body = message.get("more_body", False)
        piece: bytes = message.get("body", b"")
        self.recording.add(REQUEST, piece)
        return piece

    async def read(self, limit: int) -> bytes:
        """The next piece of the body, and further ones until they pass `limit`."""
        pieces, size = [], 0
        while self.more_body and size <= limit:
            pieces.append(await self._next_piece())
            size += len(pieces[-1]) or 1
        return b"".join(pieces)

    async def rest(self) -> AsyncIterator[bytes]:
        """The rest of the body, read no faster than the upstream takes it."""
        while self.more_body:
            yield await self._next_piece()

    async def start_reply(self, status: int, headers: RawHeaders) -> None:
        status = status if status < 600 else 500  # as a client must take it (RFC 9110, section 15)
        own = (b"x-toolglass-id", self.recording.id.encode())
        await self._send({"type": "http.response.start", "status": status, "headers": [*headers, own]})

    async def send_more(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def end_reply(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body})
        self._task = self.connection.on_lost = None

    def break_off(self) -> None:
        self._task = self.connection.on_lost = None
        self.connection.break_off()
