"""The one reply that the harness gets, whichever sendings it comes from.

What has been streamed is never repeated or contradicted, and the record is written before the reply ends.
"""

from dataclasses import replace

from toolglass.channels.holding import Hold
from toolglass.channels.restore import with_fresh_ids
from toolglass.relay import headers
from toolglass.relay.http.downstream import Downstream
from toolglass.relay.keep_alive import KeepAlive
from toolglass.relay.recording import DELIVERED
from toolglass.relay.refusals import broken_reply
from toolglass.relay.sending import Sending
from toolglass.relay.sources.answer import Answer
from toolglass.repair.steps import Attempt
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.wire.jsonio import as_text


class Delivery:
    def __init__(self, downstream: Downstream, address: str) -> None:
        self._downstream, self._address = downstream, address
        self._sent, self._recorded = bytearray(), 0
        self.committed: Sending | None = None
        """The sending whose reply the harness has begun to get."""
        self._receiving: Sending | None = None
        self._keep_alive: KeepAlive | None = None

    async def _commit(self, sending: Sending, answer: Answer) -> None:
        self.committed = sending
        sent = headers.for_new_body(answer.headers) if answer.is_stream else answer.headers
        await self._downstream.start_reply(answer.status, sent)

    async def _beat(self) -> None:
        sending = self.committed or self._receiving
        if not (sending and sending.hold and sending.answer):
            return
        if event := sending.hold.keep_alive(is_waiting=sending is not self._receiving):
            if self.committed is None:
                await self._commit(sending, sending.answer)
            self._sent += event
            await self._downstream.send_more(event)

    def await_another(self) -> None:
        """The reply that has been received will not do."""
        self._receiving = None

    def stop_keeping_alive(self) -> None:
        if self._keep_alive:
            self._keep_alive.stop()
            self._keep_alive = None

    def record(self, last: Sending) -> None:
        """The last sending's record has all that the harness got, where that is not the stack's reply."""
        if self._recorded or self._sent != last.received:
            last.recording.add(DELIVERED, bytes(self._sent[self._recorded :]))
            self._recorded = len(self._sent)

    async def _pass_on(self, sending: Sending, answer: Answer) -> None:
        if passed := sending.take(answer):
            if self.committed is None:
                await self._commit(sending, answer)
            self._sent += b"" if answer.is_oversize else passed
            if sending.has_ending and not sending.step.is_checked:
                self.record(sending)
                sending.recording.flush()
            await self._downstream.send_more(passed)
        if self._keep_alive:
            self._keep_alive.note(has_sent=bool(passed))

    async def receive(self, sending: Sending, answer: Answer) -> None:
        """Reads a reply, and passes on what need not wait. One too large to hold goes on unchecked."""
        self._receiving = sending
        if answer.is_stream and sending.hold and self._keep_alive is None:
            self._keep_alive = KeepAlive(self._beat)
        if answer.is_stream and not sending.step.is_checked:
            await self._commit(sending, answer)
        try:
            while not (answer.is_oversize and self.committed not in (None, sending)):
                await self._pass_on(sending, answer)
                if answer.has_ended:
                    break
                await answer.receive()
        except Exception as error:
            answer.failure = error
        sending.broke_off = broken_reply(self._address, answer.failure) if answer.failure else None

    def _rest_of_stream(self, hold: Hold, chosen: Sending, attempt: Attempt) -> tuple[bytes, Reply]:
        reply = attempt.repair if isinstance(attempt.repair, Reply) else None
        if reply is None and chosen.hold is not hold and isinstance(chosen.hold, Hold) and attempt.is_answer:
            other = chosen.hold.restored
            reply = other if other.calls or hold.rest_of(other.content) is not None else None
        if reply:
            return hold.end_with(reply), reply
        restored = hold.restored
        return hold.release(), restored

    def rest_from(self, chosen: Sending, attempt: Attempt, reasoning_key: str) -> tuple[bytes, Reply]:
        """What the harness has yet to get if an attempt's reply is to be the one, and what it then has.

        A reply that is written afresh gets a status and a type to match.
        """
        self.stop_keeping_alive()
        answer = chosen.answer
        assert answer
        if self.committed and isinstance(self.committed.hold, Hold):
            return self._rest_of_stream(self.committed.hold, chosen, attempt)
        if not isinstance(repair := attempt.repair, Reply):
            got = chosen.hold.restored if isinstance(chosen.hold, Hold) else Reply()
            return chosen.rest(answer), got
        asked, reply = chosen.incoming, replace(repair, calls=with_fresh_ids(repair.calls))
        kind = asked.protocol.framing.content_type if asked.request.stream else "application/json"
        others = (one for one in answer.headers if one[0] != b"content-type")
        answer.status, answer.headers = 200, [*others, (b"content-type", kind.encode())]
        encoder = asked.protocol.encoder(asked.parsed, reasoning_key, 0, as_text(reply.envelope.get("id")))
        return (encoder.stream(reply) if asked.request.stream else encoder.whole(reply)), reply

    async def end(self, chosen: Sending, last: Sending, rest: bytes) -> None:
        self.stop_keeping_alive()
        answer = chosen.answer
        assert answer
        self._sent += rest
        self.record(last)
        last.recording.finish("transport_error" if last.broke_off else "complete", last.broke_off)
        breaks_off = chosen.broke_off and self.committed in (None, chosen)
        if self.committed is None:
            length = None if answer.is_stream or breaks_off else rest
            sent = answer.headers if rest == chosen.received else headers.for_new_body(answer.headers, length)
            await self._downstream.start_reply(answer.status, sent)
        if breaks_off:
            await self._downstream.send_more(rest)
            self._downstream.break_off()  # a clean end would pass for a whole answer
        else:
            await self._downstream.end_reply(rest)

    async def end_in_error(self, last: Sending) -> None:
        """Raises the error, unless a stream has begun: that can only end with it."""
        self.stop_keeping_alive()
        error = last.error
        assert error
        if not (self.committed and isinstance(self.committed.hold, Hold)):
            raise error
        rest = self.committed.hold.end_in_error(last.incoming.protocol.error_body(error.code, error.message))
        self._sent += rest
        self.record(last)
        last.recording.finish("transport_error", error.message)
        await self._downstream.end_reply(rest)
