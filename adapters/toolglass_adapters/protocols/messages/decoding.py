"""Decodes a Messages reply."""

from toolglass_adapters.model.turn import Finish
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.decoding import Decoder, Meaning, note_error, type_of
from toolglass_adapters.protocols.messages.request import calls_in, thinking_in
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "calls",
    "refusal": "filtered",
}
_DELTA_KEYS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class MessagesDecoder(Decoder):
    """Folds a stream's events into the message that a whole reply would be."""

    def __init__(self, choice: int = 0) -> None:
        super().__init__(choice)
        self._message: JsonObject = {}
        self._usage: JsonObject = {}
        self._blocks: list[tuple[JsonObject, dict[str, list[str]]]] = []
        self._by_index: dict[int | None, tuple[JsonObject, dict[str, list[str]]]] = {}

    def _open(self, index: int | None, block: JsonObject) -> Meaning:
        self.is_misnumbered |= index in self._by_index
        self._by_index[index] = block, {}
        self._blocks.append(self._by_index[index])
        if block.get("type") == "text":
            return "text_edge", as_text(block.get("text"))
        return ("call" if block.get("type") == "tool_use" else "opaque"), ""

    def _add_delta(self, index: int | None, delta: JsonObject) -> Meaning:
        if (key := _DELTA_KEYS.get(as_text(delta.get("type")))) is None:
            return "opaque", ""
        if index not in self._by_index:
            self._open(index, {"type": "text"} if key == "text" else {})
        self._by_index[index][1].setdefault(key, []).append(piece := as_text(delta.get(key)))
        if key == "text":
            return ("text" if piece else "text_edge"), piece
        return ("reasoning" if key == "thinking" and piece else "opaque"), ""

    def _add_to_message(self, data: JsonObject) -> None:
        message = as_object(data.get("message"))
        self._message |= {"type": "message", **message, **as_object(data.get("delta"))}
        # The last count wins: Ollama's first one is an estimate.
        usage = as_object(data.get("usage") or message.get("usage"))
        self._usage |= {key: value for key, value in usage.items() if value or key not in self._usage}

    def _add(self, name: str, data: JsonObject) -> Meaning:
        kind, index = type_of(name, data), as_count(data.get("index"))
        delta = as_object(data.get("delta"))
        if kind == "content_block_delta":
            return self._add_delta(index, delta)
        if kind == "content_block_start":
            return self._open(index, as_object(data.get("content_block")))
        if kind == "content_block_stop":
            is_text = index in self._by_index and self._by_index[index][0].get("type") == "text"
            return ("text_edge" if is_text else "opaque"), ""
        if kind in ("message_start", "message_delta"):
            self._add_to_message(data)
            has_ended = delta.get("stop_reason")
            return ("start" if kind == "message_start" else "finish" if has_ended else "opaque"), ""
        if kind == "message_stop":
            self._reply.end_marker = True
            return "end", ""
        return ("failure" if note_error(self._reply, data) else "empty" if kind == "ping" else "opaque"), ""

    def _add_whole(self, body: JsonObject) -> Meaning:
        self._message = body
        return ("failure" if note_error(self._reply, body) else "whole"), text_of(
            as_objects(body.get("content"))
        )

    def _streamed_message(self) -> JsonObject:
        blocks = [
            {**block, **{key: as_text(block.get(key)) + "".join(parts) for key, parts in pieces.items()}}
            for block, pieces in self._blocks
        ]
        return {**self._message, "content": blocks, "usage": self._usage}

    def _build(self) -> None:
        reply = self._reply
        message = reply.envelope = self._streamed_message() if reply.streamed else self._message
        blocks, usage = as_objects(message.get("content")), as_object(message.get("usage"))
        reply.choices, reply.is_api = 1, message.get("type") == "message" or "stop_reason" in message
        reply.content = text_of(message.get("content"))
        reply.reasoning, reply.calls = thinking_in(blocks), calls_in(blocks)
        if reason := as_text(message.get("stop_reason")):
            reply.finish_reason, reply.finish = reason, FINISHES.get(reason, "stop")
        reply.stopped_at = as_text(message.get("stop_sequence")) or None
        reply.cached_tokens = as_count(usage.get("cache_read_input_tokens"))
        parts = [
            as_count(usage.get(f"{kind}input_tokens")) for kind in ("", "cache_read_", "cache_creation_")
        ]
        # A stream starts with zeros, which are no counts yet.
        is_counted = parts[0] is not None and reply.finish
        reply.prompt_tokens = as_count(sum(filter(None, parts))) or (0 if is_counted else None)
        written = as_count(usage.get("output_tokens"))
        reply.completion_tokens = written if reply.finish else written or None
