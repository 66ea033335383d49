"""The one reply that the harness gets on `auto`, whichever attempts it comes from."""

from collections.abc import Callable

from toolglass.relay import headers
from toolglass.relay.attempt import Attempt
from toolglass.relay.downstream import Downstream
from toolglass.relay.forwarding import AnyReply
from toolglass.relay.keep_alive import KeepAlive
from toolglass.relay.recording import DELIVERED
from toolglass.relay.refusals import RelayError, broken_reply
from toolglass_adapters.model.as_functions import function_arguments
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.jsonio import as_text


class Delivery:
    """What has been streamed is never repeated or contradicted. The last attempt's record has all of it."""

    def __init__(
        self,
        downstream: Downstream,
        protocol: Protocol,
        writer: Callable[[str], ReplyWriter],
        address: str,
        limit: int,
    ) -> None:
        self._downstream, self._protocol, self._new_writer = downstream, protocol, writer
        self._address, self._limit, self._sent = address, limit, bytearray()
        self.speaking: Attempt | None = None
        """The attempt whose stream the harness has begun to get."""
        self._receiving: Attempt | None = None
        self._keep_alive: KeepAlive | None = None

    async def _beat(self) -> None:
        attempt = self.speaking or self._receiving
        stream = attempt.stream if attempt else None
        if attempt and stream and (event := stream.keep_alive(is_waiting=attempt is not self._receiving)):
            await self._pass_on(attempt, event)

    def await_another(self) -> None:
        """The attempt that has been received will not do."""
        self._receiving = None

    def stop_keeping_alive(self) -> None:
        if self._keep_alive:
            self._keep_alive.stop()

    async def _pass_on(self, attempt: Attempt, data: bytes) -> None:
        if self.speaking is None:
            self.speaking, sent = attempt, headers.for_new_body(attempt.headers)
            await self._downstream.start_reply(attempt.status, sent, body_is_ready=False)
        self._sent += data
        await self._downstream.send_more(data)

    async def receive(self, attempt: Attempt, answer: AnyReply) -> None:
        """Reads an attempt's reply, and passes on what need not wait."""
        self._receiving = attempt
        if attempt.stream and self._keep_alive is None:
            self._keep_alive = KeepAlive(self._beat)
        try:
            while not attempt.recording.is_oversize and (chunk := await answer.next_chunk()):
                passed = attempt.take(chunk)
                if self._keep_alive:
                    self._keep_alive.note(has_sent=bool(passed))
                if passed:
                    await self._pass_on(attempt, passed)
        except Exception as error:
            attempt.broke_off = broken_reply(self._address, error)

    async def let_through(self, attempt: Attempt, answer: AnyReply) -> None:
        """A reply that is too large to hold goes on unchecked."""
        self.stop_keeping_alive()
        stream = attempt.stream
        try:
            await self._pass_on(attempt, stream.release() if stream else bytes(attempt.received))
            while chunk := await answer.next_chunk():
                await self._downstream.send_more(stream.feed(chunk) if stream else chunk)
        except Exception as error:
            attempt.broke_off = broken_reply(self._address, error)
        await self._close(attempt, attempt, stream.close() if stream else b"")

    def _writer(self, attempt: Attempt) -> ReplyWriter:
        return self._new_writer(as_text(attempt.verdict.facts.reply.envelope.get("id")))

    def rest_from(self, chosen: Attempt) -> bytes:
        """What the harness has yet to get, if an attempt's reply is to be the one."""
        self.stop_keeping_alive()
        speaking, rest = self.speaking, chosen.rest(self._writer(chosen), self._limit)
        if speaking is None or speaking is chosen or speaking.stream is None:
            return rest
        reply = self._protocol.read_reply(rest)
        if chosen.is_answer and (reply.calls or speaking.stream.agrees_with(reply)):
            reply.calls = list(map(function_arguments, reply.calls))
            return speaking.stream.end_with(reply, self._writer(speaking))
        return speaking.stream.close()

    def as_read(self, rest: bytes) -> Reply:
        """What the harness will make of it all."""
        return self._protocol.read_reply(bytes(self._sent) + rest)

    async def end(self, chosen: Attempt, last: Attempt, rest: bytes) -> None:
        if (whole := bytes(self._sent) + rest) != last.received:
            last.recording.add(DELIVERED, whole)
        await self._close(chosen, last, rest)

    async def _close(self, chosen: Attempt, last: Attempt, rest: bytes) -> None:
        last.recording.finish("transport_error" if last.broke_off else "complete", last.broke_off)
        breaks_off = chosen.broke_off and self.speaking in (None, chosen)
        if self.speaking is None:
            length = None if chosen.stream or breaks_off else rest
            sent = chosen.headers if rest == chosen.received else headers.for_new_body(chosen.headers, length)
            await self._downstream.start_reply(chosen.status, sent, body_is_ready=not breaks_off)
        if breaks_off:
            await self._downstream.send_more(rest)
            self._downstream.break_off()  # a clean end would pass for a whole answer
        else:
            await self._downstream.end_reply(rest)

    async def end_in_error(self, error: RelayError) -> None:
        """Raises the error, unless a stream has begun: that can only end with it."""
        self.stop_keeping_alive()
        if not (self.speaking and self.speaking.stream):
            raise error
        body = self._protocol.error_body(error.code, error.message)
        rest = self.speaking.stream.end_in_error(body, self._writer(self.speaking))
        self._downstream.recording.add(DELIVERED, bytes(self._sent) + rest)
        self._downstream.recording.finish("transport_error", error.message)
        await self._downstream.end_reply(rest)
