"""The reply of a request that was converted to the stack's chat API."""

import time

from toolglass.channels.converted_reply import as_for, texts_of
from toolglass.channels.incoming import Incoming
from toolglass.relay import headers
from toolglass.relay.sources.answer import Answer
from toolglass.upstream.session import StackError
from toolglass_adapters.protocols import Protocol

_QUIET_S = 2


class ConvertedSource:
    """For a stream, it is itself the reply that is decoded."""

    status = 200

    def __init__(self, incoming: Incoming, chat: Protocol, answer: Answer, reasoning_key: str) -> None:
        self._incoming, self._chat, self._answer, self.close = incoming, chat, answer, answer.close
        self._encoder = incoming.protocol.encoder(incoming.parsed, reasoning_key)
        self._ready, self._has_ended, self._spoke_at = b"", False, time.monotonic()
        self.headers = self._own_headers(incoming.protocol.framing.content_type)

    def _own_headers(self, kind: str) -> headers.RawHeaders:
        kept = (one for one in headers.for_new_body(self._answer.headers) if one[0] != b"content-type")
        return [*kept, (b"content-type", kind.encode())]

    def _failure(self) -> str | None:
        reply = self._answer.reply
        if reply and reply.is_api and (reply.finish or reply.end_marker) and not reply.error:
            return None
        return (reply and reply.error) or "the server's chat API gave no complete reply"

    def _whole(self, body: bytes) -> Answer:
        """For an error, and for a reply that was not streamed."""
        answer, protocol, reply = self._answer, self._incoming.protocol, self._answer.reply
        if answer.failure:
            raise answer.failure
        if answer.status != 200:
            return Answer.failed(protocol, StackError(answer.status, body))
        if (why := self._failure()) or reply is None:
            return Answer.failed(protocol, StackError(500, (why or "").encode()))
        if self._incoming.request.stream:
            self._ready, self._has_ended = self._encoder.stream(as_for(self._incoming, reply)), True
            return Answer(protocol, self, len(self._ready))
        return Answer.written(protocol, 200, self._encoder.whole(as_for(self._incoming, reply)))

    async def open(self, limit: int) -> Answer:
        """Reads all of a whole reply, or a stream up to its first content: an error can then be a status."""
        answer = self._answer
        try:
            body = await answer.look_ahead()
            while answer.is_stream and not (self._incoming.request.stream or answer.has_ended):
                await answer.receive()
        except BaseException:
            answer.close()
            raise
        if not (answer.is_stream and self._incoming.request.stream and (body is None or answer.has_content)):
            answer.close()
            return self._whole(body or b"")
        self._ready = self._encoder.start()
        self._convert()
        return Answer(self._incoming.protocol, self, limit)

    def _convert(self) -> None:
        answer, encoder = self._answer, self._encoder
        self._ready += texts_of(answer.take()[1], self._chat, encoder)
        if answer.is_oversize:
            raise OverflowError("the reply is larger than `max_body_mb`")
        if not answer.has_ended:
            is_quiet = not self._ready and time.monotonic() - self._spoke_at > _QUIET_S
            self._ready += encoder.keep_alive() if is_quiet else b""
            return
        self._has_ended, reply = True, answer.reply
        if (why := self._failure()) is None and reply:
            self._ready += encoder.finish(as_for(self._incoming, reply))
        elif not answer.failure:
            self._ready += encoder.fail(self._incoming.protocol.error_body("upstream_failed", why or ""))

    async def next_chunk(self) -> bytes:
        while not (self._ready or self._has_ended):
            await self._answer.receive()
            self._convert()
        if not self._ready and self._answer.failure and self._failure():
            raise self._answer.failure
        chunk, self._ready, self._spoke_at = self._ready, b"", time.monotonic()
        return chunk
