"""OpenAI's Responses, whole and streamed."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.chat import error_body
from toolglass_adapters.protocols.responses.editing import ResponsesEditor
from toolglass_adapters.protocols.responses.reading import (
    LAST_EVENTS,
    STOPPED_FROM_OUTSIDE,
    read_reply,
    read_request,
)
from toolglass_adapters.protocols.responses.restoring import ResponsesStream, restore_whole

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
    with_token_limit=lambda body, tokens: body | {"max_output_tokens": tokens},
    logprobs_fields={"include": ["message.output_text.logprobs"], "top_logprobs": 3},
    filter_reasons=STOPPED_FROM_OUTSIDE,
)
