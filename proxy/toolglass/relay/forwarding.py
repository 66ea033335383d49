"""Passes the upstream's reply to the harness. The record is always written before the piece that ends it."""

from typing import TypeAlias

import aiohttp

from toolglass.channels.holding import RestoredStream
from toolglass.relay import headers
from toolglass.relay.downstream import Downstream
from toolglass.relay.error_reply import ErrorReply
from toolglass.relay.keep_alive import KeepAlive
from toolglass.relay.raw_reply import RawReply
from toolglass.relay.recording import DELIVERED, RESPONSE, Recording
from toolglass.relay.upstream import UpstreamReply
from toolglass.relay.witnessed_reply import STREAM_TYPES, WitnessedReply
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.restoring import NewRestorer
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.jsonio import dumps, loads_exact

AnyReply: TypeAlias = UpstreamReply | WitnessedReply | RawReply | ErrorReply

_MARKER_OVERLAP = 32


def is_plain_stream(answer: AnyReply) -> bool:
    """Whether a reply can be read event by event as it comes."""
    given = answer.head.headers
    is_stream = given.get("content-type", "").lower().startswith(STREAM_TYPES)
    return answer.head.code == 200 and is_stream and "content-encoding" not in given


def restored_body(protocol: Protocol, body: bytes, new_restorer: NewRestorer) -> bytes | None:
    """A whole reply with its calls restored, or None if it needs no change."""
    try:
        parsed = loads_exact(body.decode("utf-8-sig"))
    except ValueError:  # a stream that was compressed, or not declared as one
        stream = protocol.restore_stream(new_restorer)
        restored = stream.feed(body) + stream.close()
        return restored if restored != body else None
    return (
        dumps(parsed) if isinstance(parsed, dict) and protocol.restore_whole(parsed, new_restorer) else None
    )


class Forwarding:
    __slots__ = ("_answer", "_downstream", "_headers", "_protocol", "_recording", "_stream")

    def __init__(
        self, answer: AnyReply, downstream: Downstream, recording: Recording, protocol: Protocol | None
    ) -> None:
        self._answer, self._downstream = answer, downstream
        self._recording, self._protocol = recording, protocol
        self._headers = headers.for_harness(answer.head.code, answer.head.raw_headers)
        self._stream: RestoredStream | None = None
        recording.note_reply(answer.head.code, self._headers)

    async def _first_chunk(self) -> bytes:
        chunk = await self._answer.next_chunk()
        self._recording.note(first_byte_ms=self._recording.elapsed_ms())
        return chunk

    async def untouched(self, already_read: bytes = b"") -> None:
        answer = self._answer
        if answer.has_all_arrived:
            body = already_read + await (answer.next_chunk() if already_read else self._first_chunk())
            self._recording.add(RESPONSE, body)
            await self._end_with(self._headers, body)
        else:
            await self._downstream.start_reply(answer.head.code, self._headers, body_is_ready=False)
            await self._pump(already_read or await self._first_chunk())

    async def _end_with(self, reply_headers: headers.RawHeaders, body: bytes) -> None:
        self._recording.finish("complete")
        await self._downstream.start_reply(self._answer.head.code, reply_headers, body_is_ready=True)
        await self._downstream.end_reply(body)

    async def _pump(self, chunk: bytes, keep_alive: KeepAlive | None = None) -> None:
        answer, recording, send = self._answer, self._recording, self._downstream.send
        markers = self._protocol.end_markers if self._protocol else ()
        remaining, tail = int(answer.head.headers.get("content-length", -1)), b""
        while True:
            recording.add(RESPONSE, chunk)
            remaining -= len(chunk)
            last = not chunk or not remaining or answer.is_all_read
            if stream := self._stream:
                given_up = last or recording.is_oversize  # what it holds back must not grow without end
                chunk = stream.feed(chunk) + (stream.close() if given_up else b"")
                recording.add(DELIVERED, chunk)
                self._stream = None if given_up else stream
            if keep_alive:
                keep_alive.note(has_sent=bool(chunk))
            if last:
                break
            tail = tail[-_MARKER_OVERLAP:] + chunk
            for marker in markers:
                if marker in tail:
                    recording.flush()
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            chunk = await answer.next_chunk()
        recording.finish("complete")
        await self._downstream.end_reply(chunk)

    async def restored(self, protocol: Protocol, new_restorer: NewRestorer, limit: int) -> None:
        if self._answer.head.code != 200:
            await self.untouched()
        elif is_plain_stream(self._answer):
            await self._restored_stream(RestoredStream(protocol, new_restorer))
        else:
            await self._restored_whole(protocol, new_restorer, limit)

    async def _beat(self) -> None:
        if self._stream and (event := self._stream.keep_alive()):
            self._recording.add(DELIVERED, event)
            await self._downstream.send_more(event)

    async def _restored_stream(self, stream: RestoredStream) -> None:
        await self._downstream.start_reply(200, headers.for_new_body(self._headers), body_is_ready=False)
        self._stream, keep_alive = stream, KeepAlive(self._beat)
        try:
            await self._pump(await self._first_chunk(), keep_alive)
        except Exception:
            if self._stream:
                self._recording.add(DELIVERED, held := stream.close())
                await self._downstream.send_more(held)
            raise
        finally:
            keep_alive.stop()

    async def _restored_whole(self, protocol: Protocol, new_restorer: NewRestorer, limit: int) -> None:
        answer, body, restored = self._answer, bytearray(), None
        try:
            body += await self._first_chunk()
            while len(body) <= limit and (chunk := await answer.next_chunk()):
                body += chunk
            if answer.is_all_read:
                decoded = decode_body(bytes(body), headers.decoded(self._headers), limit)
                restored = restored_body(protocol, decoded, new_restorer)
        except (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
            TimeoutError,
            UndecodableError,
        ):
            pass  # what came is passed on as it is, and a broken reply breaks again there
        if restored is None:
            await self.untouched(bytes(body))
            return
        self._recording.add(RESPONSE, bytes(body))
        self._recording.add(DELIVERED, restored)
        await self._end_with(headers.for_new_body(self._headers, restored), restored)
