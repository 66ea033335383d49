"""Anthropic's Messages, whole and streamed."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.messages.editing import MessagesEditor
from toolglass_adapters.protocols.messages.reading import FINISHES, read_reply, read_request
from toolglass_adapters.protocols.messages.restoring import MessagesStream, restore_whole
from toolglass_adapters.wire.jsonio import JsonObject


def error_body(code: str, message: str) -> JsonObject:
    kind = "api_error" if code.startswith("upstream_") else "invalid_request_error"
    return {"type": "error", "error": {"type": kind, "message": message, "code": code}}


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
    with_token_limit=lambda body, tokens: body | {"max_tokens": tokens},
    key_header="x-api-key",
    filter_reasons=tuple(reason for reason, finish in FINISHES.items() if finish == "filtered"),
)
