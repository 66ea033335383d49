"""Writes a Chat Completions reply."""

from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.jsonio import JsonObject, as_object


def _finish(reply: Reply) -> JsonObject:
    stop = {"stop_reason": reply.stopped_at} if reply.stopped_at else {}
    return {"finish_reason": "length" if reply.finish == "length" else "stop", **stop}


def _usage(reply: Reply) -> JsonObject:
    if reply.prompt_tokens is None or reply.completion_tokens is None:
        return {}
    usage: JsonObject = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    usage["total_tokens"] = reply.prompt_tokens + reply.completion_tokens
    if reply.cached_tokens is not None:
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached_tokens}
    return {"usage": usage}


class ChatWriter(ReplyWriter):
    def _envelope(self, kind: str) -> JsonObject:
        reply_id = self.reply_id or f"chatcmpl-{self.serial}"
        return {"id": reply_id, "object": kind, "created": self.created, "model": self.model}

    def _chunk(self, delta: JsonObject, ending: JsonObject | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, **(ending or {"finish_reason": None})}
        return sse.encode(self._envelope("chat.completion.chunk") | {"choices": [choice]})

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def reasoning(self, text: str) -> bytes:
        return self._chunk({self.reasoning_key: text})

    def text(self, text: str) -> bytes:
        return self._chunk({"content": text})

    def end(self, reply: Reply) -> bytes:
        events = self._chunk({}, _finish(reply))
        if as_object(self.asked.get("stream_options")).get("include_usage") and (usage := _usage(reply)):
            events += sse.encode(self._envelope("chat.completion.chunk") | {"choices": [], **usage})
        return events + b"data: [DONE]\n\n"

    def error(self, body: JsonObject) -> bytes:
        return sse.encode(body)

    def whole(self, reply: Reply) -> JsonObject:
        reasoning = {self.reasoning_key: reply.reasoning} if reply.reasoning else {}
        choice = {"index": 0, "message": {"role": "assistant", "content": reply.content, **reasoning}}
        return self._envelope("chat.completion") | {"choices": [choice | _finish(reply)], **_usage(reply)}
