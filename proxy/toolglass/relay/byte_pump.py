"""Passes a reply on unread. The record is always written before the piece that ends the reply."""

from toolglass.relay.http.client import UpstreamReply
from toolglass.relay.http.downstream import Downstream
from toolglass.relay.recording import RESPONSE
from toolglass.relay.refusals import broken_reply
from toolglass_adapters.protocols import Protocol

_MARKER_OVERLAP = 32


async def _pass_on(reply: UpstreamReply, downstream: Downstream, end_markers: tuple[bytes, ...]) -> None:
    recording, send, reply_headers = downstream.recording, downstream.send, reply.headers
    recording.note_reply(reply.status, reply_headers)
    await downstream.start_reply(reply.status, reply_headers)
    chunk, remaining, tail = await reply.next_chunk(), reply.length, b""
    recording.note(first_byte_ms=recording.elapsed_ms())
    while True:
        recording.add(RESPONSE, chunk)
        remaining -= len(chunk)
        if not chunk or not remaining or reply.is_all_read:
            break
        tail = tail[-_MARKER_OVERLAP:] + chunk
        for marker in end_markers:
            if marker in tail:
                recording.flush()
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        chunk = await reply.next_chunk()
    recording.finish("complete")
    await downstream.end_reply(chunk)


async def pump(reply: UpstreamReply, downstream: Downstream, protocol: Protocol | None, address: str) -> None:
    try:
        await _pass_on(reply, downstream, protocol.end_markers if protocol else ())
    except Exception as error:
        downstream.recording.finish("transport_error", broken_reply(address, error))
        downstream.break_off()  # a clean end would pass for a whole answer
    finally:
        reply.close()
