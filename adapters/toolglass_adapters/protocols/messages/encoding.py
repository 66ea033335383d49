"""Encodes a Messages reply."""

from collections.abc import Sequence

from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import CUT, Call, Reply
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.decoding import type_of
from toolglass_adapters.protocols.encoding import Encoder, arguments_of
from toolglass_adapters.protocols.framing import SSE
from toolglass_adapters.protocols.messages.decoding import FINISHES
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_PINGS_PER_TEXT = 40


def _event(kind: str, **fields: object) -> bytes:
    return SSE.write({"type": kind, **fields}, kind)


def _block(kind: str, text: str) -> JsonObject:
    return {"type": kind, kind: text, **({"signature": ""} if kind == "thinking" else {})}


def _stop(reply: Reply) -> JsonObject:
    reason = "max_tokens" if reply.finish == "length" else "stop_sequence" if reply.stopped_at else "end_turn"
    return {"stop_reason": reason, "stop_sequence": reply.stopped_at}


def _usage(reply: Reply) -> JsonObject:
    cached = reply.cached_tokens or 0
    fresh = max(0, (reply.prompt_tokens or 0) - cached)
    return {
        "input_tokens": fresh,
        "cache_read_input_tokens": cached,
        "output_tokens": reply.completion_tokens or 0,
    }


def _tool_use(call: Call) -> JsonObject:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}


def _stop_after(calls: Sequence[Call], message: JsonObject) -> JsonObject:
    is_kept = not calls or FINISHES.get(as_text(message.get("stop_reason"))) in CUT
    return {} if is_kept else {"stop_reason": "tool_use", "stop_sequence": None}


def _with_text(blocks: list[JsonObject], text: str) -> list[JsonObject]:
    """The first text block gets all the text that is left, and text blocks with none go."""
    first = next((block for block in blocks if "text" in block), None) if text else None
    kept = (block for block in blocks if "text" not in block or block is first)
    return [{**block, "text": text} if block is first else block for block in kept]


class MessagesEncoder(Encoder):
    """Blocks are numbered, so the stack's move once one has been added or left out."""

    def _set_up(self) -> None:
        self._count = self._pings = 0
        self._renumbers = False
        self._moved: dict[int, int] = {}
        self._open: dict[int, str] = {}
        """The type of each block that is open. llama.cpp closes none until the end."""
        self._own: set[int] = set()
        """Those that no event of the stack's will close."""

    def _close(self, *, only_own: bool) -> bytes:
        closed = [index for index in self._open if index in self._own or not only_own]
        self._open = {index: kind for index, kind in self._open.items() if index not in closed}
        return b"".join(_event("content_block_stop", index=index) for index in closed)

    def write(self, event: Event) -> bytes:
        kind, index = type_of(event.name, event.data), as_count(event.data.get("index"))
        if index is None or not kind.startswith("content_block_"):
            return (self._close(only_own=True) if event.kind in ("finish", "end") else b"") + event.raw
        before = b""
        if kind == "content_block_start":
            before = self._close(only_own=True)
            self._moved[index] = self._count if self._renumbers else index
            self._open[self._moved[index]] = as_text(as_object(event.data.get("content_block")).get("type"))
        place = self._moved.get(index, index)
        self._count = max(self._count, place + 1)
        if kind == "content_block_stop":
            self._open.pop(place, None)
        return before + (event.raw if place == index else SSE.write(event.data | {"index": place}, kind))

    def without_text(self, event: Event) -> bytes:
        self._renumbers = True
        self._own |= {index for index, kind in self._open.items() if kind == "text"}
        return b"" if event.kind in ("text", "text_edge") else self.write(event)

    def _begin(self, block: JsonObject) -> bytes:
        before, index = self._close(only_own=True), self._count
        self._open[index], self._count, self._renumbers = block["type"], index + 1, True
        self._own.add(index)
        return before + _event("content_block_start", index=index, content_block=block)

    def _delta(self, **delta: str) -> bytes:
        return _event("content_block_delta", index=self._count - 1, delta=delta)

    def _say(self, kind: str, text: str) -> bytes:
        before = b"" if self._open.get(self._count - 1) == kind else self._begin(_block(kind, ""))
        return before + self._delta(type=f"{kind}_delta", **{kind: text})

    def _calls(self, calls: Sequence[Call]) -> bytes:
        events = self._close(only_own=False)
        for call in calls:
            events += self._begin(_tool_use(call) | {"input": {}})
            events += self._delta(type="input_json_delta", partial_json=arguments_of(call))
        return events + self._close(only_own=False)

    def finish_with(self, ending: Event, calls: Sequence[Call]) -> bytes:
        if not (calls and (delta := as_object(ending.data.get("delta")))):
            return self._calls(calls) + ending.raw
        last = ending.data | {"delta": delta | _stop_after(calls, delta)}
        return self._calls(calls) + SSE.write(last, "message_delta")

    def amend(self, body: JsonObject, text: str, calls: Sequence[Call]) -> None:
        blocks = as_objects(body.get("content"))
        body["content"] = [
            *(blocks if text == text_of(blocks) else _with_text(blocks, text)),
            *map(_tool_use, calls),
        ]
        body |= _stop_after(calls, body)

    def start(self) -> bytes:
        return _event("message_start", message=self._without_calls(Reply()) | {"stop_reason": None})

    def reasoning(self, text: str) -> bytes:
        return self._say("thinking", text)

    def text(self, text: str) -> bytes:
        return self._say("text", text)

    def keep_alive(self) -> bytes:
        """Claude Code waits only ten minutes on pings, so in a long hold there is an empty text as well."""
        self._pings += 1
        has_text = self._pings % _PINGS_PER_TEXT == 0 and self._open.get(self._count - 1, "text") == "text"
        return _event("ping") + (self.text("") if has_text else b"")

    def finish(self, reply: Reply) -> bytes:
        stop = _stop(reply) | _stop_after(reply.calls, _stop(reply))
        ending = _event("message_delta", delta=stop, usage=_usage(reply)) + _event("message_stop")
        return self._calls(reply.calls) + ending

    def fail(self, body: JsonObject) -> bytes:
        return SSE.write(body, "error")

    def _without_calls(self, reply: Reply) -> JsonObject:
        parts = (("thinking", reply.reasoning), ("text", reply.content))
        return {
            "id": self._reply_id or f"msg_{self._serial}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [_block(kind, text) for kind, text in parts if text],
            **_stop(reply),
            "usage": _usage(reply),
        }
