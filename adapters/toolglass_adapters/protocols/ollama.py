"""Ollama's own /api/chat. A stream is one JSON object to a line, and is the default."""

import re
from datetime import UTC, datetime

from toolglass_adapters.model.turn import Call, Reply, Request
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import Protocol, StreamPart, error_in, note_error
from toolglass_adapters.protocols.chat import reading as chat
from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.protocols.restoring import FramedStream, NewRestorer
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.jsonio import (
    JsonObject,
    as_count,
    as_object,
    as_objects,
    as_text,
    dumps,
    load_object,
)


def read_request(body: JsonObject) -> Request:
    options = as_object(body.get("options"))
    shared = {key: body.get(key) for key in ("model", "messages", "tools")}
    sampling = {key: options.get(key) for key in ("seed", "stop", "temperature")}
    limits = {"max_tokens": options.get("num_predict"), "stream": body.get("stream") is not False}
    request = chat.read_request(shared | sampling | limits)
    request.format_field = "format" if body.get("format") else None
    request.context_size = as_count(options.get("num_ctx"))
    for message in request.messages:
        _as_regular(message.calls)
    return request


def _as_regular(calls: list[Call]) -> list[Call]:
    """Here, arguments are meant to be an object."""
    for call in calls:
        call.irregular = None
    return calls


def _calls(message: JsonObject) -> list[Call]:
    if not message.get("tool_calls"):
        return []
    return _as_regular(chat.read_message({**message, "role": "assistant"}).calls)


def read_reply(body: bytes) -> Reply:
    whole = load_object(body)
    objects = [whole] if whole else [found for line in body.splitlines() if (found := load_object(line))]
    reply, content, reasoning = Reply(envelope=objects[0] if objects else {}, choices=1), [], []
    for found in objects:
        note_error(reply, found)
        message = as_object(found.get("message"))
        reply.is_api |= "done" in found
        content.append(as_text(message.get("content")))
        reasoning.append(as_text(message.get("thinking")))
        reply.calls += _calls(message)
        reply.logprobs += as_objects(found.get("logprobs"))
        if found.get("done") is True:
            reply.end_marker, reply.finish_reason = True, as_text(found.get("done_reason")) or None
            reply.finish = "length" if reply.finish_reason == "length" else "stop"
            if reply.finish_reason in ("load", "unload"):
                reply.not_an_answer = f"it only asked the server to {reply.finish_reason} the model"
            reply.prompt_tokens = as_count(found.get("prompt_eval_count"))
            reply.completion_tokens = as_count(found.get("eval_count"))
    reply.content, reply.reasoning = "".join(content), "".join(reasoning)
    reply.streamed = len(objects) > 1 or not reply.end_marker
    return reply


class OllamaEditor(ChatEditor):
    def merged(self, first: JsonObject, second: JsonObject) -> JsonObject:
        images = [
            image for one in (first, second) if isinstance(one.get("images"), list) for image in one["images"]
        ]
        return super().merged(first, second) | ({"images": images} if images else {})

    def constrain(self, schema: JsonObject) -> None:
        if self.body.get("format"):
            raise RewriteError("it has a `format` of its own")
        self.body["format"] = schema


def _entries(calls: list[Call], first: int) -> list[JsonObject]:
    return [
        {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}}
        for index, call in enumerate(calls, first)
    ]


def restore_whole(body: JsonObject, new_restorer: NewRestorer) -> bool:
    message, restorer = as_object(body.get("message")), new_restorer()
    if body.get("done") is not True:
        return False
    content, native = as_text(message.get("content")), _calls(message)
    text, calls = restorer.finish(
        content, as_text(message.get("thinking")), native, cut=body.get("done_reason") == "length"
    )
    message["content"] = text
    if calls:
        message["tool_calls"] = as_objects(message.get("tool_calls")) + _entries(calls, len(native))
    return bool(calls) or text != content


class OllamaStream(FramedStream):
    def __init__(self, new_restorer: NewRestorer) -> None:
        super().__init__(sse.Framer(re.compile(rb"\n"), overlap=0))
        self._restorer, self._ended = new_restorer(), False
        self._reasoning: list[str] = []
        self._native: list[Call] = []
        self._last: JsonObject = {}

    def _line(self, **message: object) -> bytes:
        envelope = {key: self._last[key] for key in ("model", "created_at") if key in self._last}
        return dumps({**envelope, "message": {"role": "assistant", **message}, "done": False}) + b"\n"

    def _give_up(self) -> bytes:
        held, self._ended = "" if self._ended else self._restorer.abandon(), True
        return self._line(content=held) if held else b""

    def _event(self, raw: bytes) -> bytes:
        found = load_object(raw) or {}
        if error_in(found):
            return self._give_up() + raw
        if self._ended or "done" not in found:
            return raw
        self._last, message, before = found, as_object(found.get("message")), b""
        self._reasoning.append(as_text(message.get("thinking")))
        self._native += _calls(message)
        content = as_text(message.get("content"))
        text = self._restorer.feed(content)
        if found["done"] is True:
            self._ended = True
            rest, calls = self._restorer.finish(
                "", "".join(self._reasoning), self._native, cut=found.get("done_reason") == "length"
            )
            text += rest
            if calls:  # in a line of their own before the last, where Ollama puts them
                entries = as_objects(message.get("tool_calls")) + _entries(calls, len(self._native))
                before, text = self._line(content=text, tool_calls=entries), ""
                message = {key: value for key, value in message.items() if key != "tool_calls"}
        if text == content and not before:
            return raw
        return before + dumps({**found, "message": {**message, "content": text}}) + b"\n"


class OllamaWriter(ReplyWriter):
    def _object(self, content: str = "", thinking: str = "") -> JsonObject:
        message = {"role": "assistant", "content": content, **({"thinking": thinking} if thinking else {})}
        created_at = datetime.fromtimestamp(self.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {"model": self.model, "created_at": created_at, "message": message, "done": False}

    def start(self) -> bytes:
        return b""

    def reasoning(self, text: str) -> bytes:
        return dumps(self._object(thinking=text)) + b"\n"

    def text(self, text: str) -> bytes:
        return dumps(self._object(text)) + b"\n"

    def end(self, reply: Reply) -> bytes:
        return dumps(self.whole(reply) | {"message": self._object()["message"]}) + b"\n"

    def error(self, body: JsonObject) -> bytes:
        return dumps(body) + b"\n"

    def whole(self, reply: Reply) -> JsonObject:
        counts = {"prompt_eval_count": reply.prompt_tokens, "eval_count": reply.completion_tokens}
        ending = {"done": True, "done_reason": "length" if reply.finish == "length" else "stop"}
        known = {key: value for key, value in counts.items() if value is not None}
        return self._object(reply.content, reply.reasoning) | ending | known


def _part_of(event: JsonObject) -> StreamPart:
    message = as_object(event.get("message"))
    if event.get("done") is True:
        return "end"
    return "call" if message.get("tool_calls") else "reasoning" if message.get("thinking") else None


def _empty_event(first: JsonObject) -> bytes:
    envelope = {key: first[key] for key in ("model", "created_at") if key in first}
    return dumps({**envelope, "message": {"role": "assistant", "content": ""}, "done": False}) + b"\n"


def _with_token_limit(body: JsonObject, tokens: int) -> JsonObject:
    return body | {"options": as_object(body.get("options")) | {"num_predict": tokens}}


def _is_blank(event: JsonObject) -> bool:
    said = any(value for key, value in as_object(event.get("message")).items() if key != "role")
    return event.get("done") is False and not said and not event.get("logprobs")


OLLAMA = Protocol(
    name="ollama",
    path_suffix="/api/chat",
    base_path="",
    end_markers=(b'"done":true', b'"done": true'),
    read_request=read_request,
    read_reply=read_reply,
    error_body=lambda code, message: {"error": message, "code": code},
    editor=OllamaEditor,
    restore_whole=restore_whole,
    restore_stream=OllamaStream,
    writer=OllamaWriter,
    part_of=_part_of,
    empty_event=_empty_event,
    with_token_limit=_with_token_limit,
    logprobs_fields={"logprobs": True, "top_logprobs": 3},
    chat_shaped=True,
    with_seed=lambda body, seed: body | {"options": as_object(body.get("options")) | {"seed": seed}},
    is_blank=_is_blank,
    event_per_line=True,
)
