"""Reads Responses requests and replies into the neutral model."""

from collections.abc import Iterator

from toolglass_adapters.model.turn import Call, Message, Reply, Request, Tool, native_call
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import function_tool, media_of, note_error, text_of
from toolglass_adapters.protocols.chat import reading as chat
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, load_object

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
FILTERED = "content_filter"
_DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}


def kind_of(item: JsonObject) -> str:
    return as_text(item.get("type")) or "message"


def calls_in(items: list[JsonObject]) -> list[Call]:
    calls = []
    for item in items:
        if (kind := kind_of(item)).endswith("_call"):
            name = (
                as_text(item.get("name"))
                if kind == "function_call"
                else as_text(item.get("name")) or kind[:-5]
            )
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            call = native_call(name, arguments, as_text(item.get("call_id")))
            call.built_in = kind not in ("function_call", "custom_tool_call")
            if kind == "function_call" and not call.id:
                call.irregular = "it has no call_id"
            calls.append(call)
    return calls


def content_in(items: list[JsonObject]) -> str:
    contents = [item.get("content") for item in items if kind_of(item) == "message"]
    return "".join(
        text_of(one) + "".join(as_text(p.get("refusal")) for p in as_objects(one)) for one in contents
    )


def reasoning_in(items: list[JsonObject]) -> str:
    found = (item.get("content") or item.get("summary") for item in items if kind_of(item) == "reasoning")
    return "".join(map(text_of, found))


def _messages(items: list[JsonObject]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        kind = kind_of(item)
        if kind.endswith("_call_output"):
            output = item.get("output")
            messages.append(
                Message("tool", text_of(output), [], as_text(item.get("call_id")), media_of(output))
            )
        elif kind.endswith("_call"):
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            messages[-1].calls += calls_in([item])
        elif kind == "message":
            messages.append(chat.read_message(item))
    return messages


def _tools(specs: object) -> Iterator[Tool]:
    for spec in as_objects(specs):
        if spec.get("type") == "namespace":
            yield from (function_tool(inner) for inner in as_objects(spec.get("tools")))
        elif spec.get("type") in (None, "function"):
            yield function_tool(as_object(spec.get("function")) or spec)
        else:
            yield Tool(as_text(spec.get("name") or spec.get("type")), freeform=True)


def read_request(body: JsonObject) -> Request:
    shared = {
        key: body.get(key) for key in ("model", "tool_choice", "parallel_tool_calls", "stream", "temperature")
    }
    request = chat.read_request({**shared, "max_tokens": body.get("max_output_tokens")})
    given, instructions = body.get("input"), as_text(body.get("instructions"))
    request.messages = [Message("user", given)] if isinstance(given, str) else _messages(as_objects(given))
    if instructions:
        request.messages.insert(0, Message("system", instructions))
    request.tools = {tool.name: tool for tool in _tools(body.get("tools")) if tool.name}
    request.previous_id = as_text(body.get("previous_response_id"))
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
            for key in ["arguments" if kind_of(item).endswith("_call") else "content"]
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
        reply.finish = "filtered" if reply.finish_reason == FILTERED else "length"
    elif status in ("failed", "cancelled"):
        reply.error = reply.error or f"the response's status is {status}"
    reply.prompt_tokens, reply.completion_tokens = (
        as_count(usage.get("input_tokens")),
        as_count(usage.get("output_tokens")),
    )
    reply.reasoning_tokens = (
        as_count(as_object(usage.get("output_tokens_details")).get("reasoning_tokens")) or 0
    )
    return reply
