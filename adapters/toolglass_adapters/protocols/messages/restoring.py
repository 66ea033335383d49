"""Puts calls that were written as text back into a Messages reply."""

from toolglass_adapters.model.turn import CUT, Call
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.messages.reading import FINISHES, MessageAssembler, calls_in, thinking_in
from toolglass_adapters.protocols.restoring import FramedStream, NewRestorer, with_text
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, dumps

_PINGS_PER_TEXT = 40


def _block(call: Call) -> JsonObject:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _is_cut(message: JsonObject) -> bool:
    return FINISHES.get(as_text(message.get("stop_reason"))) in CUT


def _stop_with_calls(message: JsonObject) -> JsonObject:
    """A token limit or a refusal is never hidden."""
    return {} if _is_cut(message) else {"stop_reason": "tool_use", "stop_sequence": None}


def restore_whole(body: JsonObject, new_restorer: NewRestorer) -> bool:
    blocks, restorer = as_objects(body.get("content")), new_restorer()
    text, calls = restorer.finish(
        content := text_of(blocks), thinking_in(blocks), calls_in(blocks), cut=_is_cut(body)
    )
    if not calls and text == content:
        return False
    kept = blocks if text == content else with_text(blocks, text)
    body["content"] = [*kept, *map(_block, calls)]
    body.update(_stop_with_calls(body) if calls else {})
    return True


def _new(kind: str, index: int, **fields: object) -> bytes:
    return sse.encode({"type": kind, "index": index, **fields}, kind)


class MessagesStream(FramedStream):
    """A text block is opened only once it has text, and closed only when something else follows."""

    def __init__(self, new_restorer: NewRestorer) -> None:
        super().__init__(sse.Framer())
        self._restorer, self._assembler, self._ended = new_restorer(), MessageAssembler(), False
        self._count = self._pings = 0
        self._indexes: dict[int | None, int] = {}
        self._text_open = False
        self._other_open: int | None = None  # only a stream that broke off ends with one
        self._opening = self._closing = b""  # the stack's own events, while they still fit

    def _open_text(self, index: int | None = None) -> bytes:
        if self._text_open:
            return b""
        own = self._opening if index == self._count else b""
        self._text_open, self._count = True, self._count + 1
        return own or _new("content_block_start", self._count - 1, content_block={"type": "text", "text": ""})

    def _write(self, text: str, raw: bytes = b"", index: int | None = None) -> bytes:
        out = self._open_text(index) if text else b""
        if not text:
            return raw if self._text_open and index == self._count - 1 else b""
        delta = {"type": "text_delta", "text": text}
        return out + (
            raw
            if raw and index == self._count - 1
            else _new("content_block_delta", self._count - 1, delta=delta)
        )

    def insert(self, event: bytes) -> bytes:
        """Claude Code waits only ten minutes on pings, so in a long hold there is an empty text as well."""
        self._pings += 1
        if self._pings % _PINGS_PER_TEXT or self._other_open is not None or self._ended:
            return event
        empty = {"type": "text_delta", "text": ""}
        return event + self._open_text() + _new("content_block_delta", self._count - 1, delta=empty)

    def _close_text(self) -> bytes:
        out = (self._closing or _new("content_block_stop", self._count - 1)) if self._text_open else b""
        self._text_open, self._opening, self._closing = False, b"", b""
        return out

    def _give_up(self) -> bytes:
        held, self._ended = "" if self._ended else self._restorer.abandon(), True
        return self._write(held) + (self._close_text() if self._closing else b"")

    def _finish(self, event: JsonObject, raw: bytes) -> bytes:
        message, self._ended = self._assembler.message(), True
        blocks = as_objects(message["content"])
        rest, calls = self._restorer.finish("", thinking_in(blocks), calls_in(blocks), cut=_is_cut(message))
        out = b"" if self._other_open is None else _new("content_block_stop", self._other_open)
        out += self._write(rest) + self._close_text()
        for index, call in enumerate(calls, self._count):
            arguments = {"type": "input_json_delta", "partial_json": dumps(call.arguments).decode()}
            out += _new("content_block_start", index, content_block={**_block(call), "input": {}})
            out += _new("content_block_delta", index, delta=arguments) + _new("content_block_stop", index)
        if not calls or "delta" not in event:
            return out + raw
        delta = as_object(event["delta"])
        return out + sse.encode({**event, "delta": delta | _stop_with_calls(delta)}, "message_delta")

    def _text_event(self, kind: str, event: JsonObject, raw: bytes) -> bytes:
        index = as_count(event.get("index"))
        if kind == "content_block_stop":
            self._closing = raw if self._text_open and index == self._count - 1 else b""
            return b""
        original = as_text(as_object(event.get("delta") or event.get("content_block")).get("text"))
        text = self._restorer.feed(original)
        if kind == "content_block_delta":
            return self._write(text, raw if text == original else b"", index)
        out = self._close_text()
        self._opening = b"" if original else raw
        return out + self._write(text)

    def _event(self, raw: bytes) -> bytes:
        kind, event = next(sse.typed_events(raw), ("", {}))
        if kind == "error":
            return self._give_up() + raw
        if self._ended:
            return raw
        self._assembler.add(kind, event)
        if kind == "message_stop" or (
            kind == "message_delta" and as_object(event.get("delta")).get("stop_reason")
        ):
            return self._finish(event, raw)
        if not kind.startswith("content_block_"):
            return raw
        index, before = as_count(event.get("index")), b""
        if kind == "content_block_start" and as_object(event.get("content_block")).get("type") != "text":
            is_call = as_object(event.get("content_block")).get("type") == "tool_use"
            before = self._write(self._restorer.before_a_call() if is_call else "") + self._close_text()
            self._indexes[index], self._count = self._count, self._count + 1
        elif kind == "content_block_start":
            self._indexes.pop(index, None)
        if index not in self._indexes:
            return self._text_event(kind, event, raw)
        moved = self._indexes[index]
        self._other_open = None if kind == "content_block_stop" else moved
        return before + (raw if moved == index else sse.encode({**event, "index": moved}, kind))
