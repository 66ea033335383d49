"""OpenAI's Chat Completions, whole and streamed."""

from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import Protocol, StreamPart
from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.protocols.chat.reading import FINISHES, read_reply, read_request, reasoning_of
from toolglass_adapters.protocols.chat.replying import ChatWriter
from toolglass_adapters.protocols.chat.restoring import ENVELOPE_KEYS, ChatStream, restore_whole
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects


def error_body(code: str, message: str) -> JsonObject:
    return {"error": {"message": message, "type": "toolglass_error", "param": None, "code": code}}


def _with_token_limit(body: JsonObject, tokens: int) -> JsonObject:
    return body | {"max_completion_tokens" if body.get("max_completion_tokens") else "max_tokens": tokens}


def _says_nothing(choice: JsonObject) -> bool:
    delta = as_object(choice.get("delta"))
    said = any(value for key, value in delta.items() if key != "role")
    return not (said or choice.get("finish_reason") or choice.get("logprobs"))


def _is_blank(event: JsonObject) -> bool:
    if (
        "choices" not in event
        or event.get("error")
        or any(isinstance(value, dict) and value for value in event.values())
    ):
        return False
    return all(map(_says_nothing, as_objects(event["choices"])))


def _part_of(event: JsonObject) -> StreamPart:
    choice = next(iter(as_objects(event.get("choices"))), {})
    delta = as_object(choice.get("delta"))
    if choice.get("finish_reason"):
        return "end"
    return "call" if delta.get("tool_calls") else "reasoning" if reasoning_of(delta) else None


def _empty_event(first: JsonObject) -> bytes:
    envelope = {key: first[key] for key in ENVELOPE_KEYS if key in first}
    return sse.encode({**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": None}]})


CHAT = Protocol(
    name="chat",
    path_suffix="/chat/completions",
    base_path="/v1",
    end_markers=(b"[DONE]",),
    read_request=read_request,
    read_reply=read_reply,
    error_body=error_body,
    editor=ChatEditor,
    restore_whole=restore_whole,
    restore_stream=ChatStream,
    writer=ChatWriter,
    part_of=_part_of,
    empty_event=_empty_event,
    with_token_limit=_with_token_limit,
    logprobs_fields={"logprobs": True, "top_logprobs": 3},
    filter_reasons=tuple(reason for reason, finish in FINISHES.items() if finish == "filtered"),
    chat_shaped=True,
    is_blank=_is_blank,
)
