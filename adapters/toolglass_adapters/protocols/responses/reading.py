"""Reads Responses requests and replies into the neutral model."""

from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Message, Reply, Request
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import is_json_format, note_error, text_of
from toolglass_adapters.protocols.chat import reading as chat
from toolglass_adapters.protocols.responses.items import (
    calls_in,
    content_in,
    kind_of,
    messages_in,
    reasoning_in,
    tools_carried_by,
    tools_in,
)
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, load_object

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
STOPPED_FROM_OUTSIDE = ("content_filter", "steered", "max_messages", "reasoning_deadline_exceeded")
"""The reasons for an incomplete reply that no token limit would change."""
_AS_IN_CHAT = (
    "model",
    "tool_choice",
    "parallel_tool_calls",
    "stream",
    "temperature",
    "stop",
    "chat_template_kwargs",
)
STREAMED_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
_STORED_ITEMS = ("item_reference", "compaction")
_DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}


def read_request(body: JsonObject) -> Request:
    request = chat.read_request(
        {key: body.get(key) for key in _AS_IN_CHAT} | {"max_tokens": body.get("max_output_tokens")}
    )
    given, instructions = body.get("input"), as_text(body.get("instructions"))
    items = as_objects(given)
    request.messages = [Message("user", given)] if isinstance(given, str) else messages_in(items)
    if instructions:
        request.messages.insert(0, Message("system", instructions))
    request.tools = by_name([*tools_in(body.get("tools")), *tools_carried_by(items)])
    request.format_field = (
        "text.format" if is_json_format(as_object(body.get("text")).get("format")) else None
    )
    request.previous_id = as_text(body.get("previous_response_id"))
    refers = any(item.get("type") in _STORED_ITEMS for item in items)
    request.is_partial = bool(request.previous_id or body.get("conversation") or refers)
    return request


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
        if kind == "response.output_item.added":
            self._items.append((item, []))
        elif kind == "response.output_item.done":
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


def _whole(reply: Reply, body: bytes) -> JsonObject:
    assembler, response = OutputAssembler(), dict[str, object]()
    for kind, event in sse.typed_events(body):
        note_error(reply, event)
        assembler.add(kind, event)
        reply.is_api |= kind.startswith("response.")
        response |= as_object(event.get("response"))
        if kind in LAST_EVENTS:
            reply.end_marker = True
            stated = as_object(event.get("response")).get("status")
            response["status"] = stated or kind.removeprefix("response.")
    streamed, last = assembler.items(), as_objects(response.get("output"))
    return {**response, "output": streamed if len(streamed) > len(last) else last}


def read_reply(body: bytes) -> Reply:
    reply = Reply(streamed=sse.is_event_stream(body), choices=1)
    response = reply.envelope = _whole(reply, body) if reply.streamed else load_object(body) or {}
    note_error(reply, response)
    items, usage = as_objects(response.get("output")), as_object(response.get("usage"))
    reply.is_api |= not reply.streamed and isinstance(response.get("output"), list)
    reply.id, status = as_text(response.get("id")), response.get("status")
    reply.content, reply.reasoning, reply.calls = content_in(items), reasoning_in(items), calls_in(items)
    if status == "completed":
        reply.finish_reason, reply.finish = "completed", "stop"
    elif status == "incomplete":
        reply.finish_reason = (
            as_text(as_object(response.get("incomplete_details")).get("reason")) or "incomplete"
        )
        reply.finish = "filtered" if reply.finish_reason in STOPPED_FROM_OUTSIDE else "length"
    elif status in ("failed", "cancelled"):
        reply.error = reply.error or f"the response's status is {status}"
    elif status in ("queued", "in_progress") and not reply.streamed:
        reply.not_an_answer = "it was accepted to run in the background"
    if items and all(kind_of(item) == "compaction" for item in items):
        reply.not_an_answer = "the server only compacted the history"
    reply.loaded_tools = list(tools_carried_by(items))
    reply.cached_tokens = as_count(as_object(usage.get("input_tokens_details")).get("cached_tokens"))
    reply.prompt_tokens, reply.completion_tokens = (
        as_count(usage.get("input_tokens")),
        as_count(usage.get("output_tokens")),
    )
    reply.reasoning_tokens = (
        as_count(as_object(usage.get("output_tokens_details")).get("reasoning_tokens")) or 0
    )
    return reply
