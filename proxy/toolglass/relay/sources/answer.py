"""An upstream's reply, decoded as it arrives and without the witness's addition."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from toolglass.relay import headers
from toolglass.upstream.session import HttpReply, StackError
from toolglass.util.text import one_line
from toolglass.witness.reading import TapReader
from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import CHAT, Protocol
from toolglass_adapters.protocols.decoding import error_in
from toolglass_adapters.protocols.framing import JSON_LINES, SSE
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import as_object, dumps, load_object

_STREAM_TYPES = SSE.content_type, JSON_LINES.content_type


@dataclass
class _Written:
    status: int
    headers: headers.RawHeaders
    body: bytes

    async def next_chunk(self) -> bytes:
        chunk, self.body = self.body, b""
        return chunk

    def close(self) -> None: ...


class Answer:
    """It must be closed. A stream is given out event by event, and anything else once it is whole."""

    def __init__(
        self, protocol: Protocol, reply: HttpReply, limit: int, tap: TapReader | None = None
    ) -> None:
        self.status, self.headers, self.close = reply.status, reply.headers, reply.close
        self._reply, self._limit, self._tap, self.decoder = reply, limit, tap, protocol.decoder()
        given = headers.decoded(self.headers)
        is_declared = (header(given, "content-type") or "").lower().startswith(_STREAM_TYPES)
        self.is_stream = self.status == 200 and is_declared and not header(given, "content-encoding")
        self._data, self._events, self._size = bytearray(), list[Event](), 0
        self.has_ended = self._is_decoded = False
        self.failure: Exception | None = None
        """What broke it off."""
        if tap and self.is_stream:
            self.headers = headers.for_new_body(self.headers)

    @classmethod
    def written(cls, protocol: Protocol, status: int, body: bytes) -> Self:
        """A whole reply that Toolglass has put together."""
        typed = headers.for_new_body([(b"content-type", b"application/json")], body)
        return cls(protocol, _Written(status, typed, body), len(body))

    @classmethod
    def failed(cls, protocol: Protocol, error: StackError) -> Self:
        """An error that a stack gave to one of the relay's own requests, in the harness's shape."""
        found = load_object(error.body) or {}
        message = error_in(found) or one_line(error.body.decode(errors="replace"), 1000)
        is_in_shape = protocol is CHAT and as_object(found.get("error"))
        body = found if is_in_shape else protocol.error_body("upstream_failed", message)
        return cls.written(protocol, error.status, dumps(body))

    def _read(self, parsed: list[Event]) -> list[Event]:
        if self._tap and self.status == 200:
            return self._tap.read(parsed, self.decoder)
        return [self.decoder.read(event) for event in parsed]

    def _add_to_stream(self, chunk: bytes) -> None:
        if self.is_oversize and not self._tap:  # it goes on unread, so that nothing grows without end
            events = [*self.decoder.parse(b""), Event(chunk, {})]
        else:
            events = self._read(self.decoder.parse(chunk))
        self._data += (data := b"".join([event.raw for event in events]))
        self._size += len(data) - len(chunk) if self._tap else 0  # the addition is never kept
        self._is_decoded = self._is_decoded or any(event.data for event in events)
        self._events += events

    def _decode_whole(self) -> None:
        with suppress(UndecodableError):
            plain = decode_body(bytes(self._data), headers.decoded(self.headers), self._limit)
            self._events, self._is_decoded = self._read(self.decoder.parse_body(plain)), True
            if (stripped := b"".join([event.raw for event in self._events])) != plain:
                self._data, self.headers = bytearray(stripped), headers.for_new_body(self.headers, stripped)

    async def receive(self) -> None:
        """Waits for more of it."""
        try:
            chunk = await self._reply.next_chunk()
        except Exception as error:
            chunk, self.failure = b"", error
        self.has_ended, self._size = not chunk, self._size + len(chunk)
        if self.is_stream:
            self._add_to_stream(chunk)
            return
        self._data += chunk
        if self.has_ended and not (self.failure or self.is_oversize):
            self._decode_whole()

    @property
    def is_oversize(self) -> bool:
        return self._size > self._limit

    @property
    def has_content(self) -> bool:
        """Whether a stream has said anything that a client would notice, errors aside."""
        return self.is_stream and any(event.kind not in ("empty", "failure") for event in self._events)

    async def look_ahead(self) -> bytes | None:
        """Waits for a stream's first content, or for all of a whole reply. Gives the body if it ended."""
        while not (self.has_ended or self.has_content or self.is_oversize):
            await self.receive()
        return bytes(self._data) if self.has_ended else None

    def take(self) -> tuple[bytes, list[Event]]:
        """What has arrived since the last time, as bytes and as events."""
        if not (self.is_stream or self.has_ended or self.is_oversize):
            return b"", []
        taken, self._data, self._events = (bytes(self._data), self._events), bytearray(), []
        return taken

    @property
    def reply(self) -> Reply | None:
        """None if its bytes could not be read as they were declared."""
        return self.decoder.reply() if self._is_decoded else None
