"""Encodes a Chat Completions reply."""

from collections.abc import Sequence

from toolglass_adapters.model.as_functions import custom_input
from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import CUT, Call, Reply
from toolglass_adapters.protocols.chat.calls import CallAssembler
from toolglass_adapters.protocols.chat.decoding import FINISHES, index_of, says_nothing
from toolglass_adapters.protocols.encoding import Encoder, arguments_of
from toolglass_adapters.protocols.framing import SSE
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text


def _entry(call: Call) -> JsonObject:
    if call.kind == "custom":
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": custom_input(call)}}
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments_of(call)},
    }


def _reason(given: object, calls: Sequence[Call]) -> JsonObject:
    is_kept = not calls or FINISHES.get(as_text(given)) in CUT
    return {"finish_reason": given if is_kept else "tool_calls"}


def _ending(reply: Reply) -> JsonObject:
    stop = {"stop_reason": reply.stopped_at} if reply.stopped_at else {}
    return _reason("length" if reply.finish == "length" else "stop", reply.calls) | stop


def _usage(reply: Reply) -> JsonObject:
    if reply.prompt_tokens is None or reply.completion_tokens is None:
        return {}
    usage: JsonObject = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    usage["total_tokens"] = reply.prompt_tokens + reply.completion_tokens
    if reply.cached_tokens is not None:
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached_tokens}
    return {"usage": usage}


class ChatEncoder(Encoder):
    def _set_up(self) -> None:
        self._envelope: JsonObject = {
            "id": self._reply_id or f"chatcmpl-{self._serial}",
            "object": "chat.completion.chunk",
            "created": self._created,
            "model": self._model,
        }
        self._has_begun, self._with_calls = False, list[Event]()

    def follow(self, first: JsonObject) -> None:
        self._envelope |= {
            key: first[key] for key in (*self._envelope, "system_fingerprint") if first.get(key)
        }

    def _choice_in(self, event: Event) -> JsonObject:
        choices = as_objects(event.data.get("choices"))
        return next((one for one in choices if index_of(one) == self._choice), {})

    def _edited(self, event: Event, changes: JsonObject) -> JsonObject:
        own = self._choice_in(event)
        return event.data | {
            "choices": [one | changes if one is own else one for one in event.data["choices"]]
        }

    def _chunk(self, delta: JsonObject, ending: JsonObject | None = None) -> bytes:
        role, self._has_begun = {} if self._has_begun else {"role": "assistant"}, True
        choice = {"index": self._choice, "delta": role | delta, **(ending or {"finish_reason": None})}
        return SSE.write(self._envelope | {"choices": [choice]})

    def write(self, event: Event) -> bytes:
        self._has_begun = self._has_begun or bool(event.data.get("choices"))
        if event.kind == "call":
            self._with_calls.append(event)
        return event.raw

    def without_text(self, event: Event) -> bytes:
        if not event.text:
            return self.write(event)
        data = self._edited(
            event, {"delta": as_object(self._choice_in(event).get("delta")) | {"content": ""}}
        )
        if says_nothing(data):
            return b""
        return self.write(Event(SSE.write(data, event.name), data, event.name, event.kind))

    def _calls(self, calls: Sequence[Call]) -> bytes:
        earlier = CallAssembler(streamed=True)
        for event in self._with_calls:
            earlier.add(as_object(self._choice_in(event).get("delta")))
        entries = [{"index": index, **_entry(call)} for index, call in enumerate(calls, earlier.next_index)]
        return self._chunk({"tool_calls": entries}) if calls else b""

    def finish_with(self, ending: Event, calls: Sequence[Call]) -> bytes:
        """The finish reason gets a chunk of its own, as it has on a native reply."""
        if not (choice := self._choice_in(ending)):
            return self._calls(calls) + (self._chunk({}, _reason(None, calls)) if calls else b"") + ending.raw
        self.follow(ending.data)
        self._with_calls.append(ending)
        delta = as_object(choice.get("delta"))
        rest = {key: value for key, value in delta.items() if value and key not in ("role", "content")}
        last = self._edited(ending, {"delta": {}, **_reason(choice.get("finish_reason"), calls)})
        events = (self._chunk(rest) if rest else b"") + self._calls(calls)
        return events + SSE.write(last, ending.name)

    def amend(self, body: JsonObject, text: str, calls: Sequence[Call]) -> None:
        choice = body["choices"][self._choice]
        message = as_object(choice.get("message") or choice.get("delta"))
        if not isinstance(message.get("content"), list):
            message["content"] = text or (None if calls else "")
        if calls:
            message["tool_calls"] = [*as_objects(message.get("tool_calls")), *map(_entry, calls)]
            choice |= _reason(choice.get("finish_reason"), calls)

    def start(self) -> bytes:
        return self._chunk({"content": ""})

    def reasoning(self, text: str) -> bytes:
        return self._chunk({self._reasoning_key: text})

    def text(self, text: str) -> bytes:
        return self._chunk({"content": text})

    def keep_alive(self) -> bytes:
        # With no role, since clients would join it to the one that the stack's first chunk has.
        choice = {"index": self._choice, "delta": {}, "finish_reason": None}
        return SSE.write(self._envelope | {"choices": [choice]})

    def finish(self, reply: Reply) -> bytes:
        events = self._calls(reply.calls) + self._chunk({}, _ending(reply))
        if as_object(self._asked.get("stream_options")).get("include_usage") and (usage := _usage(reply)):
            events += SSE.write(self._envelope | {"choices": [], **usage})
        return events + b"data: [DONE]\n\n"

    def fail(self, body: JsonObject) -> bytes:
        return SSE.write(body)

    def _without_calls(self, reply: Reply) -> JsonObject:
        reasoning = {self._reasoning_key: reply.reasoning} if reply.reasoning else {}
        choice = {"index": 0, "message": {"role": "assistant", "content": reply.content, **reasoning}}
        ended = {"object": "chat.completion", "choices": [choice | _ending(reply)]}
        return self._envelope | ended | _usage(reply)
