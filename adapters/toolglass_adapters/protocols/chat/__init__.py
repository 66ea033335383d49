"""OpenAI's Chat Completions, whole and streamed."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.chat.decoding import FINISHES, ChatDecoder, by_choice
from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.protocols.chat.encoding import ChatEncoder
from toolglass_adapters.protocols.chat.request import read_request, reasoning_of
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects


def error_body(code: str, message: str) -> JsonObject:
    return {"error": {"message": message, "type": "toolglass_error", "param": None, "code": code}}


def _with_token_limit(body: JsonObject, tokens: int) -> JsonObject:
    return body | {"max_completion_tokens" if body.get("max_completion_tokens") else "max_tokens": tokens}


def _reasoning_in(chunk: JsonObject) -> str:
    return "".join(reasoning_of(as_object(one.get("delta"))) for one in as_objects(chunk.get("choices")))


def _as_chat_settings(body: JsonObject) -> JsonObject:
    effort = as_object(body.get("reasoning")).get("effort")
    return {"reasoning_effort": effort} if effort else {}


CHAT = Protocol(
    name="chat",
    path_suffix="/chat/completions",
    base_path="/v1",
    end_markers=(b"[DONE]",),
    read_request=read_request,
    editor=ChatEditor,
    decoder=ChatDecoder,
    encoder=ChatEncoder,
    error_body=error_body,
    with_token_limit=_with_token_limit,
    logprobs_fields={"logprobs": True, "top_logprobs": 3},
    filter_reasons=tuple(reason for reason, finish in FINISHES.items() if finish == "filtered"),
    as_chat_settings=_as_chat_settings,
    chat_shaped=True,
    by_choice=by_choice,
    reasoning_in=_reasoning_in,
)
