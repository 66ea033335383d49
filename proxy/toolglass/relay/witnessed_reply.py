"""An upstream's reply without the witness's addition. It stands in for the reply as it came."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from multidict import CIMultiDict

from toolglass.relay import headers
from toolglass.relay.upstream import UpstreamReply
from toolglass.witness.reading import ReplyReader
from toolglass_adapters.protocols import sse
from toolglass_adapters.wire.codings import UndecodableError, decode_body

STREAM_TYPES = ("text/event-stream", "application/x-ndjson")


class Head(NamedTuple):
    code: int
    raw_headers: Sequence[tuple[bytes, bytes]]

    @property
    def headers(self) -> CIMultiDict[str]:
        return CIMultiDict(headers.decoded(list(self.raw_headers)))

    def for_new_body(self, body: bytes | None) -> "Head":
        lowered = [(name.lower(), value) for name, value in self.raw_headers]
        return Head(self.code, headers.for_new_body(lowered, body))


class WitnessedReply:
    """It must be closed."""

    def __init__(self, reply: UpstreamReply, reader: ReplyReader) -> None:
        self.head, self._reply, self._reader = Head(reply.head.code, reply.head.raw_headers), reply, reader
        self._ready, self._has_ended, self._filters = b"", False, False
        self._failure: Exception | None = None

    @property
    def is_stream(self) -> bool:
        return self._filters

    @property
    def body(self) -> bytes | None:
        """All of a reply that has ended before any of it was passed on."""
        return self._ready if self._has_ended else None

    async def _read(self) -> None:
        try:
            chunk = await self._reply.next_chunk()
        except Exception as error:  # it is raised once all that came before it has been passed on
            chunk, self._failure = b"", error
        self._has_ended = not chunk or self._reply.is_all_read
        if self._filters:
            chunk = self._reader.feed(chunk) + (self._reader.close() if self._has_ended else b"")
        self._ready += chunk

    async def begin(self, limit: int, *, wait_for_content: bool) -> None:
        """Reads all of a whole reply, or with `wait_for_content`, a stream up to its first content."""
        kind, coding = (
            self.head.headers.get(name, "").lower() for name in ("content-type", "content-encoding")
        )
        if self.head.code == 200 and kind.startswith(STREAM_TYPES) and not coding:
            self.head, self._filters = self.head.for_new_body(None), True
            while wait_for_content and not (
                self._reader.has_content or self._has_ended or len(self._ready) > limit
            ):
                await self._read()
            return
        while not self._has_ended and len(self._ready) <= limit:
            await self._read()
        if self._has_ended and self._failure is None and self.head.code == 200:
            with suppress(UndecodableError):
                plain = decode_body(self._ready, [("content-encoding", coding)], limit)
                if sse.is_event_stream(plain):
                    stripped = self._reader.feed(plain) + self._reader.close()
                else:
                    stripped = self._reader.whole(plain)
                if stripped != plain:
                    self._ready, self.head = stripped, self.head.for_new_body(stripped)

    def become_error(self, status: int, body: bytes) -> None:
        """Turns a stream that ended with nothing into the error that it would have been."""
        head = Head(status, [(b"content-type", b"application/json")])
        self.head, self._ready, self._failure = head.for_new_body(body), body, None

    @property
    def has_all_arrived(self) -> bool:
        return self._has_ended and self._failure is None

    @property
    def is_all_read(self) -> bool:
        return self.has_all_arrived and not self._ready

    async def next_chunk(self) -> bytes:
        while not self._ready and not self._has_ended:
            await self._read()
        if not self._ready and self._failure:
            raise self._failure
        chunk, self._ready = self._ready, b""
        return chunk

    def close(self) -> None:
        self._reply.close()
