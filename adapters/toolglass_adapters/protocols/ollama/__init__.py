"""Ollama's own /api/chat. A stream is one JSON object to a line, and is the default."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.ollama.decoding import OllamaDecoder
from toolglass_adapters.protocols.ollama.encoding import OllamaEncoder
from toolglass_adapters.protocols.ollama.request import OllamaEditor, read_request
from toolglass_adapters.wire.jsonio import JsonObject, as_object


def _with_token_limit(body: JsonObject, tokens: int) -> JsonObject:
    return body | {"options": as_object(body.get("options")) | {"num_predict": tokens}}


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
    with_token_limit=_with_token_limit,
    logprobs_fields={"logprobs": True, "top_logprobs": 3},
    chat_shaped=True,
    with_seed=lambda body, seed: body | {"options": as_object(body.get("options")) | {"seed": seed}},
)
