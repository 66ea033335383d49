"""Writes a Messages reply."""

from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.jsonio import JsonObject


def _event(kind: str, **fields: object) -> bytes:
    return sse.encode({"type": kind, **fields}, kind)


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


class MessagesWriter(ReplyWriter):
    _open, _index = "", -1

    def _close(self) -> bytes:
        return _event("content_block_stop", index=self._index) if self._open else b""

    def _delta(self, kind: str, text: str) -> bytes:
        events = b""
        if self._open != kind:
            events, self._open, self._index = self._close(), kind, self._index + 1
            events += _event("content_block_start", index=self._index, content_block=_block(kind, ""))
        return events + _event(
            "content_block_delta", index=self._index, delta={"type": f"{kind}_delta", kind: text}
        )

    def start(self) -> bytes:
        return _event("message_start", message=self.whole(Reply()) | {"stop_reason": None})

    def reasoning(self, text: str) -> bytes:
        return self._delta("thinking", text)

    def text(self, text: str) -> bytes:
        return self._delta("text", text)

    def end(self, reply: Reply) -> bytes:
        return (
            self._close()
            + _event("message_delta", delta=_stop(reply), usage=_usage(reply))
            + _event("message_stop")
        )

    def error(self, body: JsonObject) -> bytes:
        return sse.encode(body, "error")

    def whole(self, reply: Reply) -> JsonObject:
        parts = (("thinking", reply.reasoning), ("text", reply.content))
        return {
            "id": self.reply_id or f"msg_{self.serial}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [_block(kind, text) for kind, text in parts if text],
            **_stop(reply),
            "usage": _usage(reply),
        }
