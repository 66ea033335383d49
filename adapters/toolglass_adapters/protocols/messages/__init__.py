"""Anthropic's Messages, whole and streamed."""

from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import Protocol, StreamPart
from toolglass_adapters.protocols.messages.editing import MessagesEditor
from toolglass_adapters.protocols.messages.reading import FINISHES, read_reply, read_request
from toolglass_adapters.protocols.messages.replying import MessagesWriter
from toolglass_adapters.protocols.messages.restoring import MessagesStream, restore_whole
from toolglass_adapters.wire.jsonio import JsonObject, as_object


def error_body(code: str, message: str) -> JsonObject:
    kind = "api_error" if code.startswith("upstream_") else "invalid_request_error"
    return {"type": "error", "error": {"type": kind, "message": message, "code": code}}


def _part_of(event: JsonObject) -> StreamPart:
    if event.get("type") in ("message_delta", "message_stop"):
        return "end"
    if event.get("type") == "message_start":
        return "start"
    if as_object(event.get("content_block")).get("type") == "tool_use":
        return "call"
    return "reasoning" if as_object(event.get("delta")).get("thinking") else None


def _as_chat_settings(body: JsonObject) -> JsonObject:
    if (thinking := as_object(body.get("thinking")).get("type")) is None:
        return {}
    is_off = thinking == "disabled"
    return {"chat_template_kwargs": {"enable_thinking": not is_off}} | (
        {"reasoning_effort": "none"} if is_off else {}
    )


MESSAGES = Protocol(
    name="messages",
    path_suffix="/v1/messages",
    base_path="",
    end_markers=(b'"message_stop"',),
    read_request=read_request,
    read_reply=read_reply,
    error_body=error_body,
    editor=MessagesEditor,
    restore_whole=restore_whole,
    restore_stream=MessagesStream,
    writer=MessagesWriter,
    part_of=_part_of,
    empty_event=lambda _first: sse.encode({"type": "ping"}, "ping"),
    has_blocks=True,
    as_chat_settings=_as_chat_settings,
    with_token_limit=lambda body, tokens: body | {"max_tokens": tokens},
    key_header="x-api-key",
    filter_reasons=tuple(reason for reason, finish in FINISHES.items() if finish == "filtered"),
)
