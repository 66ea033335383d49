"""Decodes a Responses reply."""

from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.decoding import Decoder, Meaning, note_error, type_of
from toolglass_adapters.protocols.responses.items import (
    calls_in,
    content_in,
    kind_of,
    reasoning_in,
    tools_carried_by,
)
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_ms, as_object, as_objects, as_text

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
STOPPED_FROM_OUTSIDE = ("content_filter", "steered", "max_messages", "reasoning_deadline_exceeded")
"""The reasons for an incomplete reply that no token limit would change."""
STREAMED_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
ADDED, DONE = "response.output_item.added", "response.output_item.done"
_TEXT_EDGES = ("response.output_text.done", "response.content_part.added", "response.content_part.done")
_DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}


def text_in(items: list[JsonObject]) -> str:
    return "".join(text_of(item.get("content")) for item in items if kind_of(item) == "message")


class OutputAssembler:
    """Folds a stream's events into output items, for a stream that ends without repeating them."""

    def __init__(self) -> None:
        self._items: list[tuple[JsonObject, list[str]]] = []

    def _latest(self, kind: str, item_id: object) -> int:
        """Not every stack numbers its items."""
        for position in range(len(self._items) - 1, max(-1, len(self._items) - 64), -1):
            item = self._items[position][0]
            if kind_of(item) == kind and (not item_id or item.get("id") in (None, item_id)):
                return position
        self._items.append(({"type": kind, "id": item_id}, []))
        return len(self._items) - 1

    def add(self, kind: str, event: JsonObject) -> None:
        item = as_object(event.get("item"))
        if kind == ADDED:
            self._items.append((item, []))
        elif kind == DONE:
            position = self._latest(kind_of(item), item.get("id"))
            self._items[position] = item, self._items[position][1]
        elif kind in _DELTAS:
            self._items[self._latest(_DELTAS[kind], event.get("item_id"))][1].append(
                as_text(event.get("delta"))
            )

    def items(self) -> list[JsonObject]:
        return [
            {**item, key: item.get(key) if text_of(item.get(key)) else "".join(pieces)}
            for item, pieces in self._items
            for key in [STREAMED_KEYS.get(kind_of(item), "content")]
        ]


class ResponsesDecoder(Decoder):
    def __init__(self, choice: int = 0) -> None:
        super().__init__(choice)
        self._output, self._response = OutputAssembler(), dict[str, object]()
        self._has_deltas = self._has_messages = self._is_in_reasoning = False
        self._last_index = -1

    def _add_item(self, kind: str, item: JsonObject) -> Meaning:
        self._is_in_reasoning = kind == ADDED and kind_of(item) == "reasoning"
        if kind_of(item) != "message":
            return ("call" if any(call.kind != "server" for call in calls_in([item])) else "opaque"), ""
        text = text_in([item]) if kind == DONE and not self._has_deltas else ""
        self._has_messages, self._has_deltas = True, False
        return "text_edge", text

    def _add_last(self, kind: str, response: JsonObject) -> Meaning:
        self._reply.end_marker = True
        self._response["status"] = response.get("status") or kind.removeprefix("response.")
        text = "" if self._has_messages else text_in(as_objects(response.get("output")))
        return ("failure" if kind == "response.failed" else "finish"), text

    def _add(self, name: str, data: JsonObject) -> Meaning:
        kind, response = type_of(name, data), as_object(data.get("response"))
        self._output.add(kind, data)
        self._response |= response
        self._reply.is_api |= kind.startswith("response.")
        if kind == "response.output_text.delta":
            text = as_text(data.get("delta"))
            self._has_messages, self._has_deltas = True, self._has_deltas or bool(text)
            return ("text" if text else "text_edge"), text
        if kind == ADDED and (index := as_count(data.get("output_index"))) is not None:
            self.is_misnumbered, self._last_index = self.is_misnumbered or index <= self._last_index, index
        if kind in (ADDED, DONE):
            return self._add_item(kind, as_object(data.get("item")))
        if kind in LAST_EVENTS:
            self._reply.prefill_ms = as_ms(as_object(data.get("timings")).get("prompt_ms"))  # llama.cpp's
            return self._add_last(kind, response)
        if kind in _TEXT_EDGES and not self._is_in_reasoning:
            return ("opaque" if as_object(data.get("part")).get("type") == "refusal" else "text_edge"), ""
        if kind in ("response.created", "response.in_progress"):
            return "start", ""
        if note_error(self._reply, data):
            return "failure", ""
        return ("reasoning" if kind.startswith("response.reasoning") and data.get("delta") else "opaque"), ""

    def _add_whole(self, body: JsonObject) -> Meaning:
        self._response, self._reply.is_api = body, isinstance(body.get("output"), list)
        has_ended = body.get("status") in (None, "completed", "incomplete")
        return ("whole" if has_ended else "failure"), text_in(as_objects(body.get("output")))

    def _streamed_response(self) -> JsonObject:
        streamed, last = self._output.items(), as_objects(self._response.get("output"))
        return {**self._response, "output": streamed if len(streamed) > len(last) else last}

    def _note_status(self, response: JsonObject) -> None:
        reply, status = self._reply, response.get("status")
        if status == "completed":
            reply.finish_reason, reply.finish = "completed", "stop"
        elif status == "incomplete":
            reason = as_text(as_object(response.get("incomplete_details")).get("reason")) or "incomplete"
            reply.finish_reason = reason
            reply.finish = "filtered" if reason in STOPPED_FROM_OUTSIDE else "length"
        elif status in ("failed", "cancelled"):
            reply.error = reply.error or f"the response's status is {status}"
        elif status in ("queued", "in_progress") and not reply.streamed:
            reply.not_an_answer = "it was accepted to run in the background"

    def _build(self) -> None:
        reply = self._reply
        response = reply.envelope = self._streamed_response() if reply.streamed else self._response
        note_error(reply, response)
        self._note_status(response)
        items, usage = as_objects(response.get("output")), as_object(response.get("usage"))
        reply.id, reply.choices = as_text(response.get("id")), 1
        reply.content, reply.reasoning, reply.calls = content_in(items), reasoning_in(items), calls_in(items)
        if items and all(kind_of(item) == "compaction" for item in items):
            reply.not_an_answer = "the server only compacted the history"
        reply.loaded_tools = list(tools_carried_by(items))
        reply.prompt_tokens = as_count(usage.get("input_tokens"))
        reply.cached_tokens = as_count(as_object(usage.get("input_tokens_details")).get("cached_tokens"))
        reply.completion_tokens = as_count(usage.get("output_tokens"))
        details = as_object(usage.get("output_tokens_details"))
        reply.reasoning_tokens = as_count(details.get("reasoning_tokens")) or 0
