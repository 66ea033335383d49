"""Encodes a reply of /api/chat."""

from collections.abc import Sequence
from datetime import UTC, datetime

from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import Call, Reply
from toolglass_adapters.protocols.encoding import Encoder
from toolglass_adapters.protocols.framing import JSON_LINES
from toolglass_adapters.protocols.ollama.decoding import says_nothing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects


class OllamaEncoder(Encoder):
    def _set_up(self) -> None:
        created_at = datetime.fromtimestamp(self._created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._envelope: JsonObject = {"model": self._model, "created_at": created_at}
        self._calls_written = 0

    def follow(self, first: JsonObject) -> None:
        self._envelope |= {key: first[key] for key in self._envelope if key in first}

    def _object(self, **message: object) -> JsonObject:
        return self._envelope | {"message": {"role": "assistant", "content": "", **message}, "done": False}

    def write(self, event: Event) -> bytes:
        if event.kind == "call":
            self._calls_written += len(as_objects(event.data["message"]["tool_calls"]))
        return event.raw

    def without_text(self, event: Event) -> bytes:
        if not event.text:
            return self.write(event)
        data = event.data | {"message": event.data["message"] | {"content": ""}}
        return b"" if says_nothing(data) else self.write(Event(JSON_LINES.write(data), data, kind=event.kind))

    def _entries(self, message: JsonObject, calls: Sequence[Call]) -> list[JsonObject]:
        """A message's own calls, and then further ones."""
        own = as_objects(message.get("tool_calls"))
        return own + [
            {
                "id": call.id,
                "function": {"index": index, "name": call.name, "arguments": call.arguments or {}},
            }
            for index, call in enumerate(calls, self._calls_written + len(own))
        ]

    def finish_with(self, ending: Event, calls: Sequence[Call]) -> bytes:
        """The calls get a line of their own before the last, where Ollama puts them."""
        message = as_object(ending.data.get("message"))
        entries = self._entries(message, calls)
        rest = {key: value for key, value in message.items() if key != "tool_calls"} | {"content": ""}
        before = JSON_LINES.write(self._object(tool_calls=entries)) if entries else b""
        return before + JSON_LINES.write(ending.data | {"message": rest})

    def amend(self, body: JsonObject, text: str, calls: Sequence[Call]) -> None:
        message = as_object(body.get("message"))
        message |= {"content": text} | ({"tool_calls": self._entries(message, calls)} if calls else {})

    def start(self) -> bytes:
        return b""

    def reasoning(self, text: str) -> bytes:
        return JSON_LINES.write(self._object(thinking=text))

    def text(self, text: str) -> bytes:
        return JSON_LINES.write(self._object(content=text))

    def keep_alive(self) -> bytes:
        return self.text("")

    def finish(self, reply: Reply) -> bytes:
        return self.finish_with(
            Event(b"", self._without_calls(reply) | {"message": {"role": "assistant"}}), reply.calls
        )

    def fail(self, body: JsonObject) -> bytes:
        return JSON_LINES.write(body)

    def _without_calls(self, reply: Reply) -> JsonObject:
        counts = {"prompt_eval_count": reply.prompt_tokens, "eval_count": reply.completion_tokens}
        ending = {"done": True, "done_reason": "length" if reply.finish == "length" else "stop"}
        thinking = {"thinking": reply.reasoning} if reply.reasoning else {}
        known = {key: value for key, value in counts.items() if value is not None}
        return self._object(content=reply.content, **thinking) | ending | known
