"""Passes a reply on unread. The record is always written before the piece that ends the reply."""

from toolglass.relay.http.client import UpstreamReply
from toolglass.relay.http.downstream import Downstream
from toolglass.relay.recording import RESPONSE
from toolglass.relay.refusals import broken_reply
from toolglass_adapters.protocols import Protocol

_MARKER_OVERLAP = 32


async def _pass_on(reply: UpstreamReply, downstream: Downstream, end_markers: tuple[bytes, ...]) -> None:
    recording, connection, tail = downstream.recording, downstream.connection, b""

    def record(chunk: bytes) -> None:
        nonlocal tail
        recording.add(RESPONSE, chunk)
        tail = tail[-_MARKER_OVERLAP:] + chunk
        for marker in end_markers:
            if marker in tail:
                recording.flush()

    def record_and_send(chunk: bytes) -> None:
        record(chunk)
        connection.write_chunk(chunk)

    recording.note_reply(reply.status, reply_headers := reply.headers)
    await downstream.start_reply(reply.status, reply_headers)
    chunk, remaining = await reply.next_chunk(), reply.length
    recording.note(first_byte_ms=recording.elapsed_ms())
    while chunk and (remaining := remaining - len(chunk)) and not reply.is_all_read:
        record(chunk)
        await downstream.send_more(chunk)
        if remaining < 0:  # no length was declared
            await reply.hand_over(record_and_send, connection.takes_a_chunk)
        chunk = await reply.next_chunk()
    recording.add(RESPONSE, chunk)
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
