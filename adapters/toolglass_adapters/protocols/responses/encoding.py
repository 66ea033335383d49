"""Encodes a Responses reply."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass_adapters.model.as_functions import custom_input
from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import Call, Reply
from toolglass_adapters.protocols.decoding import error_in, type_of
from toolglass_adapters.protocols.encoding import Encoder, arguments_of
from toolglass_adapters.protocols.framing import SSE
from toolglass_adapters.protocols.responses.decoding import (
    ADDED,
    DONE,
    STREAMED_KEYS,
    OutputAssembler,
    text_in,
)
from toolglass_adapters.protocols.responses.items import kind_of
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects

_PARTS = {"reasoning": "reasoning_text", "message": "output_text"}


def _part(kind: str, text: str) -> JsonObject:
    return {
        "type": _PARTS[kind],
        "text": text,
        **({"annotations": [], "logprobs": []} if kind == "message" else {}),
    }


def _usage(reply: Reply) -> JsonObject:
    given, written = reply.prompt_tokens or 0, reply.completion_tokens or 0
    return {
        "input_tokens": given,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens or 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        "total_tokens": given + written,
    }


def _built_in(call: Call) -> JsonObject:
    if call.name == "tool_search":
        return {"type": "tool_search_call", "execution": "client", "arguments": call.arguments}
    if call.name.startswith("computer"):
        return {"type": "computer_call", "action": call.arguments, "pending_safety_checks": []}
    return {
        "type": f"{call.name}_call",
        "operation" if call.name == "apply_patch" else "action": call.arguments,
    }


def _call_item(call: Call) -> JsonObject:
    named = {"name": call.name} | ({"namespace": call.namespace} if call.namespace else {})
    if call.kind == "built_in":
        own = _built_in(call)
    elif call.kind == "custom":
        own = {"type": "custom_tool_call", **named, "input": custom_input(call)}
    else:
        own = {"type": "function_call", **named, "arguments": arguments_of(call)}
    prefix = "ctc" if call.kind == "custom" else "fc"
    return {**own, "id": f"{prefix}_{call.id}", "call_id": call.id, "status": "completed"}


def _completed(item: JsonObject) -> JsonObject:
    """An item that was put together from its deltas, in the form that it has when it is done."""
    if kind_of(item) not in _PARTS or not isinstance(text := item.get("content"), str):
        return item
    return {**item, "status": "completed", "content": [_part(kind_of(item), text)] if text else []}


def _amended(items: list[JsonObject], text: str, calls: Sequence[Call]) -> list[JsonObject]:
    """The first message gets all the text that is left, and messages with none go."""
    if text != text_in(items):
        first = next((item for item in items if kind_of(item) == "message"), None) if text else None
        kept = (item for item in items if kind_of(item) != "message" or item is first)
        items = [{**item, "content": [_part("message", text)]} if item is first else item for item in kept]
    return [*items, *map(_call_item, calls)]


class _OpenItem(NamedTuple):
    id: object
    place: int

    @property
    def address(self) -> JsonObject:
        return {"item_id": self.id, "output_index": self.place, "content_index": 0}


class ResponsesEncoder(Encoder):
    """Events and items are numbered, so the stack's move once one has been added or left out."""

    def _set_up(self) -> None:
        self._response: JsonObject = {
            "id": self._reply_id or f"resp_{self._serial}",
            "object": "response",
            "created_at": self._created,
            "model": self._model,
            "status": "in_progress",
            "output": [],
            "tools": self._asked.get("tools") or [],
            "tool_choice": self._asked.get("tool_choice") or "auto",
            "parallel_tool_calls": self._asked.get("parallel_tool_calls") is not False,
        }
        self._written, self._count = OutputAssembler(), 0
        self._sequence: int | None = 0
        self._renumbers_events = self._renumbers_items = False
        self._moved: dict[int | None, int] = {}
        self._open: dict[str, _OpenItem] = {}
        """The message and the reasoning. llama.cpp closes neither until the end."""
        self._own: set[str] = set()
        """Those that no event of the stack's will close."""

    def follow(self, first: JsonObject) -> None:
        self._response |= as_object(first.get("response"))
        self._sequence = as_count(first.get("sequence_number"))

    def _next_number(self) -> JsonObject:
        if self._sequence is None:
            return {}
        self._sequence += 1
        return {"sequence_number": self._sequence - 1}

    def _event(self, kind: str, **fields: object) -> bytes:
        name, self._renumbers_events = f"response.{kind.removeprefix('response.')}", True
        self._written.add(name, fields)
        return SSE.write({"type": name, **self._next_number(), **fields}, name)

    def _note_item(self, kind: str, item: JsonObject, index: int | None) -> None:
        if kind == DONE:
            self._open.pop(kind_of(item), None)
            return
        place = self._moved[index] = self._count if self._renumbers_items or index is None else index
        self._count = max(self._count, place + 1)
        if kind_of(item) in _PARTS:
            self._open[kind_of(item)] = _OpenItem(item.get("id"), place)

    def write(self, event: Event) -> bytes:
        data, kind = event.data, type_of(event.name, event.data)
        index = as_count(data.get("output_index"))
        before = self._close(only_own=True) if kind == ADDED or event.kind == "finish" else b""
        if kind in (ADDED, DONE):
            self._note_item(kind, as_object(data.get("item")), index)
        elif event.kind == "text" and "message" not in self._open:
            self._note_item(ADDED, {"id": data.get("item_id")}, index)
        self._written.add(kind, data)
        changes = self._next_number() if data else {}
        if index is not None:
            changes["output_index"] = self._moved.get(index, index)
        if not self._renumbers_events or changes.items() <= data.items():
            return before + event.raw
        return before + SSE.write(data | changes, event.name)

    def without_text(self, event: Event) -> bytes:
        self._renumbers_events = self._renumbers_items = True
        self._own |= {"message"} & self._open.keys()
        return b"" if event.kind in ("text", "text_edge") else self.write(event)

    def _close(self, *, only_own: bool) -> bytes:
        events = b""
        for kind in [kind for kind in self._open if kind in self._own or not only_own]:
            opened = self._open.pop(kind)
            item, at = [one for one in self._output() if kind_of(one) == kind][-1], opened.address
            for part in as_objects(item["content"])[:1] if kind == "message" or kind in self._own else ():
                events += self._event(f"{_PARTS[kind]}.done", **at, text=part.get("text"), logprobs=[])
                events += self._event("content_part.done", **at, part=part) if kind == "message" else b""
            events += self._event(DONE, output_index=opened.place, item=item)
            self._own.discard(kind)
        return events

    def _add(self, item: JsonObject) -> bytes:
        before, self._renumbers_items = self._close(only_own=True), True
        self._count += 1
        return before + self._event(
            ADDED, output_index=self._count - 1, item=item | {"status": "in_progress"}
        )

    def _item(self, kind: str) -> JsonObject:
        own: JsonObject = {"role": "assistant"} if kind == "message" else {"summary": []}
        item_id = f"{'msg' if kind == 'message' else 'rs'}_{self._serial}{self._count}"
        return {"type": kind, "id": item_id, "content": [], **own}

    def _say(self, kind: str, text: str) -> bytes:
        events = b""
        if kind not in self._open:
            events = self._add(item := self._item(kind))
            self._open[kind] = _OpenItem(item["id"], self._count - 1)
            self._own.add(kind)
            if kind == "message":
                events += self._event("content_part.added", **self._open[kind].address, part=_part(kind, ""))
        return events + self._event(
            f"{_PARTS[kind]}.delta", **self._open[kind].address, delta=text, logprobs=[]
        )

    def _call(self, call: Call) -> bytes:
        item = _call_item(call)
        key = STREAMED_KEYS.get(kind := kind_of(item))
        events = self._add(item | {key: ""} if key else item)
        address = {"item_id": item["id"], "output_index": self._count - 1}
        if key:
            events += self._event(f"{kind}_{key}.delta", **address, delta=item[key])
            events += self._event(f"{kind}_{key}.done", **address, name=call.name, **{key: item[key]})
        return events + self._event(DONE, output_index=self._count - 1, item=item)

    def _calls(self, calls: Sequence[Call]) -> bytes:
        return self._close(only_own=False) + b"".join(map(self._call, calls))

    def _output(self) -> list[JsonObject]:
        return list(map(_completed, self._written.items()))

    def finish_with(self, ending: Event, calls: Sequence[Call]) -> bytes:
        events, response = self._calls(calls), as_object(ending.data.get("response"))
        given, output = as_objects(response.get("output")), self._output()
        last = {
            "response": response | {"output": _amended(given, text_in(output), calls) if given else output}
        }
        return events + SSE.write(ending.data | self._next_number() | last, ending.name)

    def amend(self, body: JsonObject, text: str, calls: Sequence[Call]) -> None:
        body["output"] = _amended(as_objects(body.get("output")), text, calls)
        if "output_text" in body:
            body["output_text"] = text

    def _finished(self, reply: Reply, output: list[JsonObject]) -> JsonObject:
        response = self._response | {"status": "completed", "output": output, "usage": _usage(reply)}
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return response | cut if reply.finish == "length" else response

    def start(self) -> bytes:
        return self._event("created", response=self._response)

    def reasoning(self, text: str) -> bytes:
        return self._say("reasoning", text)

    def text(self, text: str) -> bytes:
        return self._say("message", text)

    def keep_alive(self) -> bytes:
        return self._event("in_progress", response=self._response)

    def finish(self, reply: Reply) -> bytes:
        events, response = self._calls(reply.calls), self._finished(reply, self._output())
        return events + self._event(response["status"], response=response)

    def fail(self, body: JsonObject) -> bytes:
        error = {"code": "server_error", "message": error_in(body)}
        return self._event("failed", response=self._response | {"status": "failed", "error": error})

    def _without_calls(self, reply: Reply) -> JsonObject:
        parts = (("reasoning", reply.reasoning), ("message", reply.content))
        return self._finished(
            reply, [_completed(self._item(kind) | {"content": text}) for kind, text in parts if text]
        )
