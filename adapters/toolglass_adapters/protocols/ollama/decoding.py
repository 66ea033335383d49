"""Decodes a reply of /api/chat."""

from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols.chat.calls import calls_in
from toolglass_adapters.protocols.decoding import Decoder, Meaning, note_error
from toolglass_adapters.protocols.framing import JSON_LINES
from toolglass_adapters.protocols.ollama.request import as_regular
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_ms, as_object, as_objects, as_text


def says_nothing(line: JsonObject) -> bool:
    said = any(value for key, value in as_object(line.get("message")).items() if key != "role")
    return line.get("done") is False and not said and not line.get("logprobs")


def note_usage(reply: Reply, last: JsonObject) -> None:
    reply.prompt_tokens = as_count(last.get("prompt_eval_count"))
    reply.prefill_ms = as_ms(last.get("prompt_eval_duration"), units_per_ms=10**6)
    reply.completion_tokens = as_count(last.get("eval_count"))


class OllamaDecoder(Decoder):
    framing = JSON_LINES

    def __init__(self, choice: int = 0) -> None:
        super().__init__(choice)
        self._content, self._reasoning, self._lines = list[str](), list[str](), 0

    def _add_last(self, line: JsonObject) -> None:
        reply = self._reply
        reply.end_marker, reply.finish_reason = True, as_text(line.get("done_reason")) or None
        reply.finish = "length" if reply.finish_reason == "length" else "stop"
        if reply.finish_reason in ("load", "unload"):
            reply.not_an_answer = f"it only asked the server to {reply.finish_reason} the model"
        note_usage(reply, line)

    def _add(self, name: str, data: JsonObject) -> Meaning:
        reply, message = self._reply, as_object(data.get("message"))
        self._lines += bool(data)
        reply.envelope, reply.is_api = reply.envelope or data, reply.is_api or "done" in data
        self._content.append(text := as_text(message.get("content")))
        self._reasoning.append(reasoning := as_text(message.get("thinking")))
        if has_calls := message.get("tool_calls"):
            reply.calls += as_regular(calls_in(message))
        reply.logprobs += as_objects(data.get("logprobs"))
        if is_last := data.get("done") is True:
            self._add_last(data)
        if note_error(reply, data):
            return "failure", text
        if is_last or has_calls or reasoning:
            return ("finish" if is_last else "call" if has_calls else "reasoning"), text
        return ("text" if text else "empty" if says_nothing(data) else "opaque"), text

    def _add_whole(self, body: JsonObject) -> Meaning:
        kind, text = self._add("", body)
        return ("whole" if kind == "finish" else "failure"), text

    def _build(self) -> None:
        reply = self._reply
        reply.content, reply.reasoning = "".join(self._content), "".join(self._reasoning)
        reply.choices, reply.streamed = 1, self._lines > 1 or not reply.end_marker
