"""Decodes a Chat Completions reply."""

from toolglass_adapters.model.turn import Finish, Reply
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.chat.calls import CallAssembler, has_calls
from toolglass_adapters.protocols.chat.joining import with_pieces_joined
from toolglass_adapters.protocols.chat.request import reasoning_of
from toolglass_adapters.protocols.decoding import Decoder, Meaning, error_in, note_error
from toolglass_adapters.protocols.framing import DONE
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_ms, as_object, as_objects, as_text

FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "repetition": "length",
    "tool_calls": "calls",
    "function_call": "calls",
    "content_filter": "filtered",
}
FAILED_FINISHES = ("error", "abort", "server_interrupted", "insufficient_system_resource", "network_error")
_NOTHING: Meaning = "opaque", ""
_UNREAD_CALL = "MALFORMED_FUNCTION_CALL"  # Gemini's, which gateways pass on with a prefix or in lower case


def index_of(choice: JsonObject) -> int:
    return index if type(index := choice.get("index")) is int and index > 0 else 0


def by_choice(chunk: JsonObject) -> list[tuple[int, JsonObject]]:
    """Only the last part keeps any usage, so that it is not counted twice."""
    choices, shared = as_objects(chunk.get("choices")), {key: chunk[key] for key in chunk if key != "usage"}
    return [
        (index_of(one), (chunk if one is choices[-1] else shared) | {"choices": [one]}) for one in choices
    ]


def says_nothing(chunk: JsonObject) -> bool:
    if "choices" not in chunk or any(isinstance(value, dict) and value for value in chunk.values()):
        return False
    return not any(
        choice.get("finish_reason")
        or choice.get("logprobs")
        or any(value for key, value in as_object(choice.get("delta")).items() if key != "role")
        for choice in as_objects(chunk["choices"])
    )


class ChatDecoder(Decoder):
    def __init__(self, choice: int = 0) -> None:
        super().__init__(choice)
        self._content: list[str] = []
        self._reasoning: list[str] = []
        self._calls = CallAssembler(streamed=True)
        self._choices: set[int] = set()

    def read_body(self, body: bytes) -> Reply:
        return super().read_body(with_pieces_joined(body))

    def _add(self, name: str, data: JsonObject) -> Meaning:
        reply, choices = self._reply, data.get("choices")
        if name == DONE:
            reply.end_marker = True
            return "end", ""
        has_failed = ("error" in data or choices is None) and note_error(reply, data)
        if not reply.envelope and name != "error":
            reply.envelope = data
        if "usage" in data or "timings" in data:
            self._add_usage(data)
        meaning = _NOTHING
        if isinstance(choices, list):
            reply.is_api = True
            for position, choice in enumerate(choices):
                if isinstance(choice, dict):
                    self._choices.add(index := index_of(choice) if reply.streamed else position)
                    if index == self._choice:
                        meaning = self._add_choice(choice)
        if has_failed:
            return "failure", meaning[1]
        return ("empty", "") if meaning[0] == "opaque" and says_nothing(data) else meaning

    def _add_whole(self, body: JsonObject) -> Meaning:
        self._calls = CallAssembler(streamed=False)
        kind, text = self._add("", body)
        return ("failure" if kind == "failure" else "whole"), text

    def _add_delta(self, delta: JsonObject) -> Meaning:
        if len(delta) == 1 and (only := delta.get("content")) and isinstance(only, str):  # most of a stream
            self._content.append(only)
            return "text", only
        if content := delta.get("content") or delta.get("refusal"):
            self._content.append(text_of(content))
        elif "audio" in delta:
            self._content.append(as_text(as_object(delta["audio"]).get("transcript")))
        if reasoning := reasoning_of(delta):
            self._reasoning.append(reasoning)
        text = as_text(delta.get("content"))
        if has_calls(delta):
            self._calls.add(delta)
            return "call", text
        return ("reasoning" if reasoning else "text" if text else "opaque"), text

    def _add_choice(self, choice: JsonObject) -> Meaning:
        reply = self._reply
        # Some hosts send both: the `message` of a stream repeats it, and a whole reply's `delta` is empty.
        first, second = ("delta", "message") if reply.streamed else ("message", "delta")
        delta = choice.get(first) or choice.get(second)
        meaning = self._add_delta(delta) if isinstance(delta, dict) else _NOTHING
        if logprobs := choice.get("logprobs"):
            reply.logprobs += as_objects(as_object(logprobs).get("content"))
        if (reason := choice.get("finish_reason")) and isinstance(reason, str):
            self._add_finish(choice, reason)
            return ("failure" if reason in FAILED_FINISHES else "finish"), meaning[1]
        return meaning

    def _add_finish(self, choice: JsonObject, reason: str) -> None:
        reply = self._reply
        reply.finish_reason, reply.finish, reply.closing = reason, FINISHES.get(reason, "stop"), choice
        reply.stopped_at = as_text(choice.get("stop_reason") or choice.get("matched_stop")) or None
        if _UNREAD_CALL in f"{reason} {choice.get('native_finish_reason')}".upper():
            reply.error = reply.error or f"the finish reason is {_UNREAD_CALL}"
        elif reason in FAILED_FINISHES:
            reply.error = reply.error or error_in(choice) or f"the finish reason is {reason!r}"

    def _add_usage(self, chunk: JsonObject) -> None:
        reply = self._reply
        if usage := as_object(chunk.get("usage")):
            reply.prompt_tokens = as_count(usage.get("prompt_tokens"))
            reply.completion_tokens = as_count(usage.get("completion_tokens"))
            details = as_object(usage.get("completion_tokens_details"))
            reply.reasoning_tokens = as_count(details.get("reasoning_tokens")) or 0
            reply.cached_tokens = as_count(as_object(usage.get("prompt_tokens_details")).get("cached_tokens"))
        if timings := as_object(chunk.get("timings")):  # llama.cpp sends these without being asked
            fresh, reply.cached_tokens = as_count(timings.get("prompt_n")), as_count(timings.get("cache_n"))
            reply.prefill_ms = as_ms(timings.get("prompt_ms"))
            if not usage and fresh is not None and reply.cached_tokens is not None:
                reply.prompt_tokens = as_count(fresh + reply.cached_tokens)
            if not usage:
                reply.completion_tokens = as_count(timings.get("predicted_n"))

    def _build(self) -> None:
        reply = self._reply
        reply.content, reply.reasoning = "".join(self._content), "".join(self._reasoning)
        reply.calls, reply.choices = self._calls.calls(), len(self._choices)
