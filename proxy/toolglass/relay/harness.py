"""The harness's side of one exchange: its request body, and noticing when it hangs up."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias

from toolglass.relay.recording import REQUEST, Recording

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]


class Harness:
    """A hang-up cancels the task that made this object, wherever that task is waiting."""

    __slots__ = ("_receive", "_recording", "_task", "_watcher", "done", "hung_up", "more_body")

    def __init__(self, receive: Receive, recording: Recording) -> None:
        self._receive, self._recording = receive, recording
        self._task = asyncio.current_task()
        self._watcher: asyncio.Task[None] | None = None
        self.more_body = True
        self.hung_up = False
        self.done = False
        """Set when the reply is over, after which the server reports a disconnect as a matter of course."""

    def _hang_up(self) -> None:
        if not self.done and not self.hung_up and self._task:
            self.hung_up = True
            self._task.cancel()

    async def _next_piece(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            self._hang_up()
            await asyncio.Future()  # half a body must never be sent on as a whole one
        self.more_body = message.get("more_body", False)
        piece: bytes = message.get("body", b"")
        self._recording.add(REQUEST, piece)
        return piece

    async def read(self, limit: int) -> bytes:
        """The next piece of the body, and further ones until they pass `limit`."""
        pieces, size = [], 0
        while self.more_body and size <= limit:
            pieces.append(await self._next_piece())
            size += len(pieces[-1]) or 1
        return b"".join(pieces)

    async def upload(self, start: bytes) -> AsyncIterator[bytes]:
        """The rest of the body, read no faster than the upstream takes it."""
        try:
            yield start
            while self.more_body:
                yield await self._next_piece()
        finally:
            self.watch()

    def watch(self) -> None:
        if not self.done:
            self._watcher = asyncio.create_task(self._wait_for_disconnect())

    async def _wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._hang_up()
