"""Anthropic's Messages, whole and streamed."""

from toolglass_adapters.protocols.base import Protocol, response_format
from toolglass_adapters.protocols.messages.decoding import FINISHES, MessagesDecoder
from toolglass_adapters.protocols.messages.editing import MessagesEditor
from toolglass_adapters.protocols.messages.encoding import MessagesEncoder
from toolglass_adapters.protocols.messages.request import read_request
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text

_EFFORTS = {"low": "low", "medium": "medium", "high": "high", "xhigh": "high", "max": "high"}


def error_body(code: str, message: str) -> JsonObject:
    kind = "api_error" if code.startswith("upstream_") else "invalid_request_error"
    return {"type": "error", "error": {"type": kind, "message": message, "code": code}}


def _as_chat_settings(body: JsonObject) -> JsonObject:
    thinking, config = as_object(body.get("thinking")).get("type"), as_object(body.get("output_config"))
    effort = None if thinking == "enabled" else config.get("effort")
    settings = {
        "chat_template_kwargs": thinking and {"enable_thinking": thinking != "disabled"},
        "reasoning_effort": "none" if thinking == "disabled" else _EFFORTS.get(as_text(effort)),
        "response_format": response_format(config.get("format")),
    }
    return {key: value for key, value in settings.items() if value}


MESSAGES = Protocol(
    name="messages",
    path_suffix="/v1/messages",
    base_path="",
    end_markers=(b'"message_stop"',),
    read_request=read_request,
    editor=MessagesEditor,
    decoder=MessagesDecoder,
    encoder=MessagesEncoder,
    error_body=error_body,
    as_chat_settings=_as_chat_settings,
    with_token_limit=lambda body, tokens: body | {"max_tokens": tokens},
    key_header="x-api-key",
    filter_reasons=tuple(reason for reason, finish in FINISHES.items() if finish == "filtered"),
)
