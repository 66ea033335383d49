"""Puts calls that were written as text back into a Chat Completions reply."""

from toolglass_adapters.model.as_functions import custom_input
from toolglass_adapters.model.turn import CUT, Call
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import error_in
from toolglass_adapters.protocols.chat.reading import FAILED_FINISHES, FINISHES, CallAssembler, reasoning_of
from toolglass_adapters.protocols.restoring import FramedStream, NewRestorer
from toolglass_adapters.wire.jsonio import (
    JsonObject,
    as_count,
    as_object,
    as_objects,
    as_text,
    dumps,
    load_object,
)

ENVELOPE_KEYS = ("id", "object", "created", "model", "system_fingerprint")


def _entry(call: Call) -> JsonObject:
    if call.kind == "custom":
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": custom_input(call)}}
    function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def _is_cut(reason: object) -> bool:
    return FINISHES.get(as_text(reason)) in CUT


def _finish_with_calls(reason: object) -> object:
    """A token limit or a filter is never hidden."""
    return reason if _is_cut(reason) else "tool_calls"


def restore_whole(body: JsonObject, new_restorer: NewRestorer) -> bool:
    """Edits the body, and says whether it changed."""
    changed = False
    for choice in as_objects(body.get("choices")):
        message, reason = as_object(choice.get("message")), choice.get("finish_reason")
        content = message.get("content") or ""
        if not isinstance(content, str) or reason in FAILED_FINISHES or error_in(body):
            continue
        native, restorer = CallAssembler(streamed=False), new_restorer()
        native.add(message)
        text, calls = restorer.finish(content, reasoning_of(message), native.calls(), cut=_is_cut(reason))
        if calls:
            message["tool_calls"] = [*as_objects(message.get("tool_calls")), *map(_entry, calls)]
            choice["finish_reason"] = _finish_with_calls(reason)
        if calls or text != content:
            message["content"] = text or (None if calls else "")
            changed = True
    return changed


class _Choice:
    def __init__(self, new_restorer: NewRestorer) -> None:
        self.restorer, self.native = new_restorer(), CallAssembler(streamed=True)
        self.reasoning: list[str] = []

    def finish(self, delta: JsonObject, text: str, reason: object = None) -> bool:
        """Write the rest of the text and the restored calls into the last delta. True if there are any."""
        rest, calls = self.restorer.finish(
            "", "".join(self.reasoning), self.native.calls(), cut=_is_cut(reason)
        )
        if text + rest != as_text(delta.get("content")):
            delta["content"] = text + rest
        if calls:
            restored = [{"index": n, **_entry(call)} for n, call in enumerate(calls, self.native.next_index)]
            delta["tool_calls"] = [*as_objects(delta.get("tool_calls")), *restored]
        return bool(calls)


class ChatStream(FramedStream):
    def __init__(self, new_restorer: NewRestorer) -> None:
        super().__init__(sse.Framer())
        self._new_restorer = new_restorer
        self._open: dict[int, _Choice] = {}
        self._closed: set[int] = set()
        self._last: JsonObject = {}

    def _give_up(self) -> bytes:
        return self._release(well=False)

    def _chunk(self, index: int, delta: JsonObject, reason: object = None) -> bytes:
        envelope = {key: self._last[key] for key in ENVELOPE_KEYS if key in self._last}
        return sse.encode(
            {**envelope, "choices": [{"index": index, "delta": delta, "finish_reason": reason}]}
        )

    def _release(self, well: bool) -> bytes:
        """For choices that never got a finish reason."""
        out = b""
        for index, choice in self._open.items():
            delta: JsonObject = {}
            has_calls = well and choice.finish(delta, "")
            if not well and (held := choice.restorer.abandon()):
                delta["content"] = held
            out += self._chunk(index, delta) if delta else b""
            out += self._chunk(index, {}, "tool_calls") if has_calls else b""
        self._closed.update(self._open)
        self._open.clear()
        return out

    def _event(self, raw: bytes) -> bytes:
        name, data = next(sse.events(raw), (b"", b""))
        if data == b"[DONE]":
            return self._release(well=True) + raw
        chunk = (load_object(data) or {}) if data else {}
        if name == b"error" or error_in(chunk):
            return self._release(well=False) + raw
        before, changed = b"", False
        for choice in as_objects(chunk.get("choices")):
            self._last = chunk
            inserted, edited = self._edit(choice)
            before, changed = before + inserted, changed or edited
        return before + (sse.encode(chunk, name.decode(errors="replace")) if changed else raw)

    def _edit(self, choice: JsonObject) -> tuple[bytes, bool]:
        """Returns a chunk to send ahead of this one, and whether this one was changed."""
        index, delta = as_count(choice.get("index")) or 0, as_object(choice.get("delta"))
        if index in self._closed:
            return b"", False
        state = self._open.get(index) or self._open.setdefault(index, _Choice(self._new_restorer))
        state.native.add(delta)
        if reasoning := reasoning_of(delta):
            state.reasoning.append(reasoning)
        content, reason = as_text(delta.get("content")), choice.get("finish_reason")
        text = state.restorer.feed(content) if content else ""
        if reason:
            self._closed.add(index)
            del self._open[index]
            if reason not in FAILED_FINISHES:
                return self._edit_last(index, choice, state, text)
            text += state.restorer.abandon()
        if text != content:
            choice["delta"] = {**delta, "content": text}
        return b"", text != content

    def _edit_last(self, index: int, choice: JsonObject, state: _Choice, text: str) -> tuple[bytes, bool]:
        """The finish reason gets a chunk of its own, as it has on a native reply."""
        delta = dict(as_object(choice.get("delta")))
        if state.finish(delta, text, choice["finish_reason"]):
            choice["finish_reason"] = _finish_with_calls(choice["finish_reason"])
        if delta == as_object(choice.get("delta")):
            return b"", False
        choice["delta"] = {}
        return self._chunk(index, delta), True
