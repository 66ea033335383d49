"""OpenAI's Responses, whole and streamed."""

from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import Protocol, StreamPart
from toolglass_adapters.protocols.chat import error_body
from toolglass_adapters.protocols.responses.editing import ResponsesEditor
from toolglass_adapters.protocols.responses.items import calls_in
from toolglass_adapters.protocols.responses.reading import (
    LAST_EVENTS,
    STOPPED_FROM_OUTSIDE,
    read_reply,
    read_request,
)
from toolglass_adapters.protocols.responses.replying import ResponsesWriter
from toolglass_adapters.protocols.responses.restoring import ResponsesStream, restore_whole
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text

_IN_PROGRESS = "response.in_progress"


def _part_of(event: JsonObject) -> StreamPart:
    kind = as_text(event.get("type"))
    if kind in LAST_EVENTS:
        return "end"
    if kind in ("response.created", _IN_PROGRESS):
        return "start"
    if any(call.kind != "server" for call in calls_in([as_object(event.get("item"))])):
        return "call"
    return "reasoning" if kind.startswith("response.reasoning") and event.get("delta") else None


def _empty_event(first: JsonObject) -> bytes:
    return sse.encode({"type": _IN_PROGRESS, "response": as_object(first.get("response"))}, _IN_PROGRESS)


def _as_chat_settings(body: JsonObject) -> JsonObject:
    effort = as_object(body.get("reasoning")).get("effort")
    return {"reasoning_effort": effort} if effort else {}


RESPONSES = Protocol(
    name="responses",
    path_suffix="/responses",
    base_path="/v1",
    end_markers=tuple(f'"{kind}"'.encode() for kind in LAST_EVENTS),
    read_request=read_request,
    read_reply=read_reply,
    error_body=error_body,
    editor=ResponsesEditor,
    restore_whole=restore_whole,
    restore_stream=ResponsesStream,
    writer=ResponsesWriter,
    part_of=_part_of,
    empty_event=_empty_event,
    has_blocks=True,
    as_chat_settings=_as_chat_settings,
    with_token_limit=lambda body, tokens: body | {"max_output_tokens": tokens},
    logprobs_fields={"include": ["message.output_text.logprobs"], "top_logprobs": 3},
    filter_reasons=STOPPED_FROM_OUTSIDE,
)
