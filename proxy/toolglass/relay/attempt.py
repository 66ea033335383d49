"""One sending of a request on `auto`, from its reply's head until it has been judged."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from toolglass.channels.holding import HeldStream, written_as_stream, written_whole
from toolglass.channels.rewrite import Rewrite
from toolglass.relay import headers
from toolglass.relay.forwarding import AnyReply, is_plain_stream, restored_body
from toolglass.relay.recording import RESPONSE, Recording
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.verdict import unanalysed
from toolglass.witness.repair import Repair, repair_of
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.codings import UndecodableError, decode_body


class Attempt:
    verdict: Verdict

    def __init__(self, channel: str, rewrite: Rewrite, recording: Recording, protocol: Protocol) -> None:
        self.channel, self.rewrite, self.recording, self._protocol = channel, rewrite, recording, protocol
        self.status, self.headers, self.received = 0, headers.RawHeaders(), bytearray()
        self.stream: HeldStream | None = None
        self.broke_off: str | None = None
        self.observations: list[Observation] = []
        self.repair: Repair = None
        self.took_s = 0.0

    def begin(self, answer: AnyReply, *, holds_all: bool) -> None:
        self.status = answer.head.code
        self.headers = headers.for_harness(self.status, answer.head.raw_headers)
        self.recording.note_reply(self.status, self.headers)
        if is_plain_stream(answer) and self.rewrite.new_restorer:
            self.stream = HeldStream(self._protocol, self.rewrite.new_restorer, holds_all=holds_all)

    def take(self, chunk: bytes) -> bytes:
        """Records more of the reply, and gives what can be passed on now."""
        if not self.received:
            self.recording.note(first_byte_ms=self.recording.elapsed_ms())
        self.recording.add(RESPONSE, chunk)
        self.received += chunk
        return self.stream.feed(chunk) if self.stream else b""

    async def judge(self, asked: Exchange) -> None:
        """`asked` describes the request and the stack."""
        exchange = replace(
            asked,
            status=self.status,
            response_headers=headers.decoded(self.headers),
            response_body=bytes(self.received),
            ending="transport_error" if self.broke_off else "complete",
            traits=self.rewrite.traits,
            sent_request_body=self.rewrite.body or b"",
            observations=self.observations,
        )
        try:
            self.verdict = await asyncio.to_thread(classify, exchange)
        except Exception as error:  # the reply then goes as it came, and the recorder reports the fault
            self.verdict = unanalysed(exchange, type(error).__name__)
        self.repair, self.took_s = repair_of(self.verdict), self.recording.elapsed_ms() / 1000

    @property
    def is_answer(self) -> bool:
        """Whether the harness could go on from it."""
        return self.verdict.outcome in FINISHED or isinstance(self.repair, Reply)

    def rest(self, writer: ReplyWriter, limit: int) -> bytes:
        """What the harness has yet to get of this reply, with any repair. It can be had only once."""
        protocol, stream, repair = self._protocol, self.stream, self.repair
        if isinstance(repair, Reply):
            if stream and stream.has_spoken:
                return stream.end_with(repair, writer)
            self.status, is_stream = 200, self.verdict.facts.request.stream
            kind = protocol.stream_type if is_stream else "application/json"
            self.headers = [
                *(one for one in self.headers if one[0] != b"content-type"),
                (b"content-type", kind.encode()),
            ]
            return (written_as_stream if is_stream else written_whole)(protocol, writer, repair)
        if stream:
            return stream.close()
        body = bytes(self.received)
        if self.status == 200 and self.rewrite.new_restorer and not self.broke_off:
            with suppress(UndecodableError):
                plain = decode_body(body, headers.decoded(self.headers), limit)
                return restored_body(protocol, plain, self.rewrite.new_restorer) or body
        return body
