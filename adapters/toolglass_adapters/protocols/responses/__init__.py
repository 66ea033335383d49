"""OpenAI's Responses, whole and streamed."""

from toolglass_adapters.protocols.base import Protocol, response_format
from toolglass_adapters.protocols.chat import error_body
from toolglass_adapters.protocols.responses.decoding import (
    LAST_EVENTS,
    STOPPED_FROM_OUTSIDE,
    ResponsesDecoder,
)
from toolglass_adapters.protocols.responses.editing import ResponsesEditor
from toolglass_adapters.protocols.responses.encoding import ResponsesEncoder
from toolglass_adapters.protocols.responses.request import read_request
from toolglass_adapters.wire.jsonio import JsonObject, as_object


def _as_chat_settings(body: JsonObject) -> JsonObject:
    settings = {
        "reasoning_effort": as_object(body.get("reasoning")).get("effort"),
        "response_format": response_format(as_object(body.get("text")).get("format")),
    }
    return {key: value for key, value in settings.items() if value}


RESPONSES = Protocol(
    name="responses",
    path_suffix="/responses",
    base_path="/v1",
    end_markers=tuple(f'"{kind}"'.encode() for kind in LAST_EVENTS),
    read_request=read_request,
    editor=ResponsesEditor,
    decoder=ResponsesDecoder,
    encoder=ResponsesEncoder,
    error_body=error_body,
    as_chat_settings=_as_chat_settings,
    with_token_limit=lambda body, tokens: body | {"max_output_tokens": tokens},
    logprobs_fields={"include": ["message.output_text.logprobs"], "top_logprobs": 3},
    filter_reasons=STOPPED_FROM_OUTSIDE,
)
