"""Puts calls that were written as text back into a Responses reply."""

from dataclasses import dataclass, field
from typing import NamedTuple

from toolglass_adapters.model.as_functions import custom_input
from toolglass_adapters.model.turn import Call
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.responses.items import calls_in, kind_of, reasoning_in
from toolglass_adapters.protocols.responses.reading import (
    LAST_EVENTS,
    STREAMED_KEYS,
    OutputAssembler,
)
from toolglass_adapters.protocols.restoring import FramedStream, NewRestorer
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, dumps

_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_TEXT_DELTA = "response.output_text.delta"
_TEXT_CLOSES = ("response.output_text.done", "response.content_part.done")


def _built_in(call: Call) -> JsonObject:
    if call.name == "tool_search":
        return {"type": "tool_search_call", "execution": "client", "arguments": call.arguments}
    if call.name.startswith("computer"):
        return {"type": "computer_call", "action": call.arguments, "pending_safety_checks": []}
    return {
        "type": f"{call.name}_call",
        "operation" if call.name == "apply_patch" else "action": call.arguments,
    }


def _item(call: Call) -> JsonObject:
    named = {"name": call.name} | ({"namespace": call.namespace} if call.namespace else {})
    if call.kind == "built_in":
        own = _built_in(call)
    elif call.kind == "custom":
        own = {"type": "custom_tool_call", **named, "input": custom_input(call)}
    else:
        own = {"type": "function_call", **named, "arguments": dumps(call.arguments).decode()}
    prefix = "ctc" if call.kind == "custom" else "fc"
    return {**own, "id": f"{prefix}_{call.id}", "call_id": call.id, "status": "completed"}


def _part(text: str) -> JsonObject:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _text_in(items: list[JsonObject]) -> str:
    return "".join(text_of(item.get("content")) for item in items if kind_of(item) == "message")


def _completed(item: JsonObject) -> JsonObject:
    """An item that was put together from its deltas, in the form that it has when it is done."""
    if not isinstance(text := item.get("content"), str):
        return item
    part = _part(text) if kind_of(item) == "message" else {"type": "reasoning_text", "text": text}
    return {**item, "status": "completed", "content": [part] if text else []}


def _rewritten(items: list[JsonObject], text: str, calls: list[Call]) -> list[JsonObject]:
    """The first message gets all the text that is left, and messages with none go."""
    if text != _text_in(items):
        first = next((item for item in items if kind_of(item) == "message"), None) if text else None
        kept = (item for item in items if kind_of(item) != "message" or item is first)
        items = [{**item, "content": [_part(text)]} if item is first else item for item in kept]
    return [*items, *map(_item, calls)]


def restore_whole(body: JsonObject, new_restorer: NewRestorer) -> bool:
    items, restorer = as_objects(body.get("output")), new_restorer()
    if body.get("status") not in (None, "completed", "incomplete"):
        return False
    text, calls = restorer.finish(
        _text_in(items), reasoning_in(items), calls_in(items), cut=body.get("status") == "incomplete"
    )
    body["output"] = _rewritten(items, text, calls)
    if "output_text" in body:
        body["output_text"] = text
    return bool(body["output"] != items)


class _Event(NamedTuple):
    kind: str
    data: JsonObject
    raw: bytes = b""


@dataclass(slots=True)
class _Message:
    """It is opened only once it has text, and closed only when something else follows."""

    item: JsonObject
    opening: list[_Event] = field(default_factory=list)
    closing: list[_Event] = field(default_factory=list)
    received: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    index: int | None = None


class ResponsesStream(FramedStream):
    def __init__(self, new_restorer: NewRestorer) -> None:
        super().__init__(sse.Framer())
        self._restorer, self._assembler, self._ended = new_restorer(), OutputAssembler(), False
        self._sequence: int | None = None
        self._count = 0
        self._indexes: dict[int | None, int] = {}
        self._message: _Message | None = None
        self._passed: list[str] = []
        self._open_reasoning: int | None = None  # only a stream that broke off ends with it
        self._has_messages = False  # else the text comes only in the last event

    def _send(self, event: _Event, index: int | None = None, **changes: object) -> bytes:
        """Events are renumbered, which changes nothing until one has been left out or added."""
        if index is not None and (not event.raw or "output_index" in event.data):
            changes["output_index"] = index
        if self._sequence is None:
            self._sequence = as_count(event.data.get("sequence_number"))
        if self._sequence is not None:
            changes["sequence_number"], self._sequence = self._sequence, self._sequence + 1
        if event.raw and all(event.data.get(key) == value for key, value in changes.items()):
            return event.raw
        return sse.encode({"type": event.kind, **event.data, **changes}, event.kind)

    def _write(self, text: str, original: _Event | None = None) -> bytes:
        if not text:
            return b""
        own = {
            "type": "message",
            "id": f"msg_restored_{self._count}",
            "role": "assistant",
            "status": "in_progress",
        }
        message = self._message = self._message or _Message(own)
        where, out = {"item_id": message.item.get("id"), "content_index": 0}, b""
        if message.index is None:
            message.index, self._count = self._count, self._count + 1
            opening = message.opening or [
                _Event(_ADDED, {"item": {**message.item, "content": []}}),
                _Event("response.content_part.added", {**where, "part": _part("")}),
            ]
            out = b"".join([self._send(event, message.index) for event in opening])
        message.passed.append(text)
        self._passed.append(text)
        return out + self._send(
            original or _Event(_TEXT_DELTA, {**where, "logprobs": []}), message.index, delta=text
        )

    def _close_message(self) -> bytes:
        message, self._message = self._message, None
        if message is None or message.index is None:
            return b""
        text, where = "".join(message.passed), {"item_id": message.item.get("id"), "content_index": 0}
        if text != "".join(message.received) or not message.closing:
            message.closing = [
                _Event(_TEXT_CLOSES[0], {**where, "text": text, "logprobs": []}),
                _Event(_TEXT_CLOSES[1], {**where, "part": _part(text)}),
                _Event(_DONE, {"item": {**message.item, "status": "completed", "content": [_part(text)]}}),
            ]
        return b"".join([self._send(event, message.index) for event in message.closing])

    def _call_events(self, call: Call) -> bytes:
        item, index, self._count = _item(call), self._count, self._count + 1
        where, opened = {"item_id": item["id"]}, {**item, "status": "in_progress"}
        if key := STREAMED_KEYS.get(kind := kind_of(item)):
            events = [
                _Event(_ADDED, {"item": {**opened, key: ""}}),
                _Event(f"response.{kind}_{key}.delta", {**where, "delta": item[key]}),
                _Event(f"response.{kind}_{key}.done", {**where, "name": call.name, key: item[key]}),
            ]
        else:
            events = [_Event(_ADDED, {"item": opened})]
        return b"".join([self._send(event, index) for event in [*events, _Event(_DONE, {"item": item})]])

    def _give_up(self) -> bytes:
        held, self._ended = "" if self._ended else self._restorer.abandon(), True
        return self._write(held) + (self._close_message() if self._message and self._message.closing else b"")

    def _finish(self, event: _Event) -> bytes:
        response, self._ended = as_object(event.data.get("response")), True
        items = as_objects(response.get("output")) or list(map(_completed, self._assembler.items()))
        is_open = self._open_reasoning is not None and items and kind_of(items[-1]) == "reasoning"
        out = self._send(_Event(_DONE, {"item": items[-1]}), self._open_reasoning) if is_open else b""
        out += b"" if self._has_messages else self._write(self._restorer.feed(_text_in(items)))
        cut = event.kind == "response.incomplete" or response.get("status") == "incomplete"
        rest, calls = self._restorer.finish("", reasoning_in(items), calls_in(items), cut=cut)
        out += self._write(rest) + self._close_message() + b"".join(map(self._call_events, calls))
        output = _rewritten(items, "".join(self._passed), calls)
        return out + (
            self._send(event)
            if output == items and (response.get("output") or not items)
            else self._send(event, response={**response, "output": output})
        )

    def _message_event(self, event: _Event, message: _Message) -> bytes | None:
        """None for an event that is not part of a message's text."""
        item, self._has_messages = as_object(event.data.get("item")), True
        if event.kind == "response.content_part.added" and message.index is None:
            message.opening.append(event)
            return b""
        if event.kind in _TEXT_CLOSES or (event.kind == _DONE and kind_of(item) == "message"):
            message.closing.append(event)
            text = "" if message.received else _text_in([item])  # it came without deltas
        elif event.kind == _TEXT_DELTA:
            text = as_text(event.data.get("delta"))
        else:
            return None
        message.received += [text] if text else []
        return self._write(self._restorer.feed(text), event if event.kind == _TEXT_DELTA else None)

    def _event(self, raw: bytes) -> bytes:
        event = _Event(*next(sse.typed_events(raw), ("", {})), raw)
        if self._ended or not event.kind:
            return raw
        if event.kind in ("error", "response.failed"):
            return self._give_up() + self._send(event)
        self._assembler.add(event.kind, event.data)
        if event.kind in LAST_EVENTS:
            return self._finish(event)
        item, index, before = as_object(event.data.get("item")), as_count(event.data.get("output_index")), b""
        if event.kind in (_ADDED, _DONE):
            self._open_reasoning = (
                self._count if event.kind == _ADDED and kind_of(item) == "reasoning" else None
            )
        if event.kind == _ADDED:
            before = self._write(self._restorer.before_a_call() if calls_in([item]) else "")
            before += self._close_message()
            if kind_of(item) == "message":
                self._indexes.pop(index, None)
                self._message = _Message(item, [event])
                return before
            self._indexes[index], self._count = self._count, self._count + 1
        elif event.kind == _TEXT_DELTA and self._message is None:
            self._message = _Message(
                {"type": "message", "id": event.data.get("item_id"), "role": "assistant"}
            )
        if self._message and (handled := self._message_event(event, self._message)) is not None:
            return handled
        if event.kind in _TEXT_CLOSES and index not in self._indexes:
            return b""  # of a message that is already closed
        return before + self._send(
            event, self._indexes.get(index, self._message.index if self._message else None)
        )
