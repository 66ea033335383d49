"""Writes the reply of a stack's chat API in the API that the harness speaks."""

from collections.abc import Sequence
from dataclasses import replace

from toolglass.channels.incoming import Incoming
from toolglass.channels.restore import with_fresh_ids
from toolglass_adapters.model.events import Event
from toolglass_adapters.model.tool_names import address
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import MESSAGES, Protocol
from toolglass_adapters.protocols.encoding import Encoder


def as_for(incoming: Incoming, reply: Reply) -> Reply:
    """With each call under the name, namespace and kind by which the harness finds its tool."""
    calls = [replace(call, arguments={} if not call.raw.strip() else call.arguments) for call in reply.calls]
    for call in calls:
        if call.arguments is not None:
            address(call, incoming.request.tools)
    ids = {call.id for call in calls} - {""}
    calls, content = calls if len(ids) == len(calls) else with_fresh_ids(calls), reply.content
    if incoming.protocol is MESSAGES and not incoming.request.stream:  # its `input` can only be an object
        content += "".join(f"\n{call.name} {call.raw}" for call in calls if call.arguments is None)
        calls = [call for call in calls if call.arguments is not None]
    return replace(reply, content=content, calls=calls)


def texts_of(events: Sequence[Event], protocol: Protocol, encoder: Encoder) -> bytes:
    """The reasoning and the text in more of a stream. Calls wait for its end."""
    written = b""
    for event in events:
        reasoning = protocol.reasoning_in(event.data) if event.kind != "text" else ""
        written += encoder.reasoning(reasoning) if reasoning else b""
        written += encoder.text(event.text) if event.text else b""
    return written
