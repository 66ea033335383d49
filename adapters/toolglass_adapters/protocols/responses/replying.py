"""Writes a Responses reply."""

from itertools import count

from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import error_in
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.jsonio import JsonObject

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


class ResponsesWriter(ReplyWriter):
    def __init__(self, asked: JsonObject, reasoning_key: str, reply_id: str = "") -> None:
        super().__init__(asked, reasoning_key, reply_id)
        self._sequence, self._done = count(), list[JsonObject]()
        self._open, self._pieces = "", list[str]()

    def _event(self, kind: str, **fields: object) -> bytes:
        name = kind if kind == "error" else f"response.{kind}"
        return sse.encode({"type": name, "sequence_number": next(self._sequence), **fields}, name)

    def _item(self, kind: str, text: str | None) -> JsonObject:
        """With no text, it is still to come."""
        own: JsonObject = {"role": "assistant"} if kind == "message" else {"summary": []}
        return {
            "type": kind,
            "id": f"{'msg' if kind == 'message' else 'rs'}_{self.serial}",
            "status": "in_progress" if text is None else "completed",
            "content": [] if text is None else [_part(kind, text)],
            **own,
        }

    def _in_item(self, kind: str, **fields: object) -> bytes:
        item_id = self._item(self._open, None)["id"]
        return self._event(kind, item_id=item_id, output_index=len(self._done), content_index=0, **fields)

    def _close(self) -> bytes:
        if not (kind := self._open):
            return b""
        item = self._item(kind, text := "".join(self._pieces))
        events = self._in_item(f"{_PARTS[kind]}.done", text=text, logprobs=[])
        events += self._in_item("content_part.done", part=_part(kind, text)) if kind == "message" else b""
        events += self._event("output_item.done", output_index=len(self._done), item=item)
        self._done.append(item)
        self._open, self._pieces = "", []
        return events

    def _delta(self, kind: str, text: str) -> bytes:
        events = b""
        if self._open != kind:
            events, self._open = self._close(), kind
            events += self._event(
                "output_item.added", output_index=len(self._done), item=self._item(kind, None)
            )
            events += self._in_item("content_part.added", part=_part(kind, "")) if kind == "message" else b""
        self._pieces.append(text)
        return events + self._in_item(f"{_PARTS[kind]}.delta", delta=text, logprobs=[])

    def _response(self, status: str, **fields: object) -> JsonObject:
        return {
            "id": self.reply_id or f"resp_{self.serial}",
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": status,
            "output": [],
            "tools": self.asked.get("tools") or [],
            "tool_choice": self.asked.get("tool_choice") or "auto",
            "parallel_tool_calls": self.asked.get("parallel_tool_calls") is not False,
            **fields,
        }

    def _finished(self, reply: Reply, output: list[JsonObject]) -> JsonObject:
        if reply.finish != "length":
            return self._response("completed", output=output, usage=_usage(reply))
        why = {"reason": "max_output_tokens"}
        return self._response("incomplete", output=output, usage=_usage(reply), incomplete_details=why)

    def start(self) -> bytes:
        return self._event("created", response=self._response("in_progress"))

    def reasoning(self, text: str) -> bytes:
        return self._delta("reasoning", text)

    def text(self, text: str) -> bytes:
        return self._delta("message", text)

    def end(self, reply: Reply) -> bytes:
        events, response = self._close(), self._finished(reply, self._done)
        return events + self._event(response["status"], response=response)

    def error(self, body: JsonObject) -> bytes:
        error = {"code": "server_error", "message": error_in(body)}
        return self._event("failed", response=self._response("failed", error=error))

    def whole(self, reply: Reply) -> JsonObject:
        parts = (("reasoning", reply.reasoning), ("message", reply.content))
        return self._finished(reply, [self._item(kind, text) for kind, text in parts if text])
