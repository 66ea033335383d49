"""Ollama's own /api/chat. A stream is one JSON object to a line, and is the default."""

from functools import partial

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.ollama.decoding import OllamaDecoder
from toolglass_adapters.protocols.ollama.encoding import OllamaEncoder
from toolglass_adapters.protocols.ollama.request import OllamaEditor, read_request
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text


def _with_option(name: str, body: JsonObject, value: int) -> JsonObject:
    return body | {"options": as_object(body.get("options")) | {name: value}}


OLLAMA = Protocol(
    name="ollama",
    path_suffix="/api/chat",
    base_path="",
    end_markers=(b'"done":true', b'"done": true'),
    read_request=read_request,
    editor=OllamaEditor,
    decoder=OllamaDecoder,
    encoder=OllamaEncoder,
    error_body=lambda code, message: {"error": message, "code": code},
    with_token_limit=partial(_with_option, "num_predict"),
    with_context=partial(_with_option, "num_ctx"),
    logprobs_fields={"logprobs": True, "top_logprobs": 3},
    chat_shaped=True,
    reasoning_in=lambda line: as_text(as_object(line.get("message")).get("thinking")),
    with_temperature=partial(_with_option, "temperature"),
    with_seed=partial(_with_option, "seed"),
)
