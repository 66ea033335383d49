"""One sending of a request upstream: its record, its reply so far, and the evidence on it."""

import asyncio
from dataclasses import replace

from toolglass.channels.holding import Hold, Holding, HoldPerChoice
from toolglass.channels.incoming import Incoming
from toolglass.channels.rewrite import Rewrite
from toolglass.relay import headers
from toolglass.relay.recording import RESPONSE, Recording
from toolglass.relay.refusals import RelayError
from toolglass.relay.sources.answer import Answer
from toolglass.repair.steps import Attempt, Send, Unanswered
from toolglass.upstream.evidence import Evidence
from toolglass.upstream.replay_queue import QueuedTurn
from toolglass.upstream.state import UpstreamState
from toolglass.verdicts import Verdict
from toolglass.verdicts.facts import Parsed, facts_of
from toolglass.verdicts.verdict import judge, unanalysed
from toolglass_adapters.model.events import ENDINGS
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols.decoding import Decoder


def _has_finished(reply: Reply) -> bool:
    """Whether it is plain, with no verdict, that the model's output is complete."""
    is_whole = reply.finish is not None and (reply.finish != "calls" or bool(reply.calls))
    return is_whole and reply.is_api and not (reply.error or reply.not_an_answer)


class Sending:
    def __init__(self, step: Send, incoming: Incoming, rewrite: Rewrite, recording: Recording) -> None:
        self.step, self.incoming, self.rewrite, self.recording = step, incoming, rewrite, recording
        self.answer: Answer | None = None
        self.converted: Answer | None = None
        """The reply of the stack's chat API, if `answer` is written from that."""
        self.hold: Hold | HoldPerChoice | None = None
        self.received, self._restored = bytearray(), b""
        self.has_ending = False
        self.broke_off: str | None = None
        self.error: RelayError | None = None
        """Why it got no reply at all."""
        self.evidence: Evidence | None = None
        self.turn: QueuedTurn | None = None
        self.observations: list[Observation] = []
        self.attempt: Attempt | Unanswered | None = None

    @property
    def _reply(self) -> Reply | None:
        return self.answer.reply if self.answer else None

    @property
    def stack_reply(self) -> Reply | None:
        return self.converted.reply if self.converted else self._reply

    def begin(self, answer: Answer, reasoning_key: str, *, holds_all: bool) -> None:
        self.answer, new_restorer, protocol = answer, self.rewrite.new_restorer, self.incoming.protocol
        self.recording.note_reply(answer.status, answer.headers)
        if new_restorer is None or answer.status != 200:
            return
        holding: Holding = (
            "text" if not self.step.is_checked else "all" if holds_all or not answer.is_stream else "calls"
        )

        def new_hold(decoder: Decoder, choice: int) -> Hold:
            return Hold(
                decoder,
                protocol.encoder(self.incoming.parsed, reasoning_key, choice),
                new_restorer(),
                holding,
            )

        has_choices = self.incoming.request.n > 1
        self.hold = HoldPerChoice(protocol, new_hold) if has_choices else new_hold(answer.decoder, 0)

    def take(self, answer: Answer) -> bytes:
        """Records what has arrived, and gives what can be passed on now."""
        data, events = answer.take()
        if (data or answer.has_ended) and not self.received:
            self.recording.note(first_byte_ms=self.recording.elapsed_ms())
            self.recording.note_reply(answer.status, answer.headers)  # the tap may have changed its length
        self.recording.add(RESPONSE, data)
        self.has_ending = not ENDINGS.isdisjoint([event.kind for event in events])
        if self.converted and (self.has_ending or answer.has_ended) and (reply := self.converted.reply):
            self.recording.note_prefill(reply)
        passed = self.hold.feed(events) if self.hold else data
        if answer.is_oversize:  # nothing more is held or kept
            return (passed + self.rest(answer)) if answer.is_stream else data
        self.received += data
        if not answer.is_stream:
            self._restored, passed = passed, b""
        return passed

    def rest(self, answer: Answer) -> bytes:
        """What `take` has not given, with any calls restored."""
        released = self.hold.release() if self.hold else b""
        if answer.is_stream:
            return released
        return self._restored + released if self.hold and self.hold.is_changed else bytes(self.received)

    def as_exchange(self, state: UpstreamState) -> Exchange:
        """All that a verdict needs beside the parsed bodies."""
        answer = self.answer
        assert answer
        return Exchange(
            "",
            0,
            path=self.incoming.path,
            status=answer.status,
            response_headers=headers.decoded(answer.headers),
            response_body=bytes(self.received),
            ending="transport_error" if self.broke_off else "complete",
            traits=self.rewrite.traits,
            stack=state.stack.name if state.stack else None,
            stack_version=state.version,
        )

    async def verdict_on(self, exchange: Exchange) -> Verdict:
        exchange = replace(exchange, observations=list(self.observations))
        parsed = Parsed(self.incoming.request, self.rewrite.upstream.request, self._reply)
        try:
            return await asyncio.to_thread(lambda: judge(facts_of(exchange, parsed=parsed)))
        except Exception as error:  # the reply then goes as it came, and the recorder reports the fault
            return unanalysed(exchange, type(error).__name__)

    async def judged(self, exchange: Exchange) -> Verdict:
        """Adds the raw output to the observations, and judges the reply. Only a failure is judged twice."""
        if self.evidence:
            reply = self._reply
            if reply and _has_finished(reply) and exchange.status == 200 and exchange.ending == "complete":
                said = await self.evidence.said(self.stack_reply or reply)
            else:
                failure = await self.verdict_on(exchange)
                said = await self.evidence.said(failure.facts.reply, failure)
            self.observations.insert(0, said)
        return await self.verdict_on(exchange)

    async def add_completion(self, completed: list[Observation]) -> None:
        """Takes a later sending's completion as evidence, if the raw output of this one is not known."""
        attempt, said = self.attempt, next((one for one in completed if one.kind == "generation"), None)
        if not (self.evidence and said and isinstance(attempt, Attempt) and attempt.verdict.said is None):
            return
        facts = attempt.verdict.facts
        if self.evidence.is_repeated_by(said.text, facts.reply):
            self.observations[0] = replace(said, kind="replay", reproduces=True)
            self.attempt = replace(attempt, verdict=await self.verdict_on(facts.exchange))
        else:
            self.observations.append(replace(said, kind="raw"))
