"""Reads Messages requests and replies into the neutral model."""

from collections.abc import Iterator

from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Call, Choice, Finish, Message, Reply, Request, Tool, native_call
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import (
    function_tool,
    media_of,
    note_error,
    stop_strings,
    temperature_of,
    text_of,
)
from toolglass_adapters.protocols.built_in_tools import OF_MESSAGES
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, load_object

FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "calls",
    "refusal": "filtered",
}
_CHOICES: dict[str, Choice] = {"any": "required", "tool": "required", "none": "none"}
_DELTA_KEYS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def calls_in(blocks: list[JsonObject]) -> list[Call]:
    calls = []
    for block in blocks:
        if (kind := as_text(block.get("type"))).endswith("tool_use"):
            arguments = block.get("partial_json") or block.get("input")
            calls.append(native_call(as_text(block.get("name")), arguments, as_text(block.get("id"))))
            calls[-1].kind = "function" if kind == "tool_use" else "server"
    return calls


def thinking_in(blocks: list[JsonObject]) -> str:
    return "".join(as_text(block.get("thinking")) for block in blocks)


def _messages(message: JsonObject) -> Iterator[Message]:
    role, content = as_text(message.get("role")), message.get("content")
    blocks = as_objects(content)
    if role == "assistant":
        thought = any(block.get("type") in ("thinking", "redacted_thinking") for block in blocks)
        yield Message(
            role, text_of(content), calls_in(blocks), has_reasoning=thought, reasoning=thinking_in(blocks)
        )
        return
    others = [block for block in blocks if block.get("type") != "tool_result"]
    for block in blocks:
        if block.get("type") == "tool_result":
            result = block.get("content")
            call_id, mark = as_text(block.get("tool_use_id")), block.get("is_error")
            is_error = mark if isinstance(mark, bool) else None
            yield Message("tool", text_of(result), [], call_id, media_of(result), is_error=is_error)
    if others or not blocks:
        yield Message(role, text_of(content), media=media_of(others))


def _tool(spec: JsonObject) -> Tool:
    if spec.get("type") in (None, "custom"):
        return function_tool(spec, "input_schema")
    name = as_text(spec.get("name") or spec["type"])
    form = next(
        (form for start, form in OF_MESSAGES.items() if as_text(spec["type"]).startswith(start)), None
    )
    return Tool(name, *form, kind="built_in") if form else Tool(name, kind="server")


def read_request(body: JsonObject) -> Request:
    system, choice = text_of(body.get("system")), as_object(body.get("tool_choice"))
    messages = [one for message in as_objects(body.get("messages")) for one in _messages(message)]
    return Request(
        model=as_text(body.get("model")) or None,
        messages=[Message("system", system), *messages] if system else messages,
        tools=by_name(map(_tool, as_objects(body.get("tools")))),
        choice=_CHOICES.get(as_text(choice.get("type")), "auto"),
        chosen_tool=as_text(choice.get("name")) or None,
        parallel=choice.get("disable_parallel_tool_use") is not True,
        max_tokens=as_count(body.get("max_tokens")),
        stream=body.get("stream") is True,
        stop=stop_strings(body.get("stop_sequences")),
        format_field="output_config.format" if as_object(body.get("output_config")).get("format") else None,
        temperature=temperature_of(body),
    )


class MessageAssembler:
    """Folds a stream's events into the message that a whole reply would be."""

    def __init__(self) -> None:
        self._message: JsonObject = {}
        self._usage: JsonObject = {}
        self._blocks: list[tuple[JsonObject, dict[str, list[str]]]] = []
        self._pieces: dict[int | None, dict[str, list[str]]] = {}

    def add(self, kind: str, event: JsonObject) -> None:
        index, delta = as_count(event.get("index")), as_object(event.get("delta"))
        if kind == "content_block_start":
            self._pieces[index] = {}
            self._blocks.append((as_object(event.get("content_block")), self._pieces[index]))
        elif kind == "content_block_delta" and (key := _DELTA_KEYS.get(as_text(delta.get("type")))):
            if index not in self._pieces:
                self.add("content_block_start", {"index": index})
            self._pieces[index].setdefault(key, []).append(as_text(delta.get(key)))
        elif kind in ("message_start", "message_delta"):
            self._message |= {"type": "message", **as_object(event.get("message")), **delta}
            # The last count wins: Ollama's first one is an estimate.
            usage = as_object(event.get("usage") or as_object(event.get("message")).get("usage"))
            self._usage |= {key: value for key, value in usage.items() if value}

    def message(self) -> JsonObject:
        blocks = [
            {**block, **{key: as_text(block.get(key)) + "".join(parts) for key, parts in pieces.items()}}
            for block, pieces in self._blocks
        ]
        return {**self._message, "content": blocks, "usage": self._usage}


def read_reply(body: bytes) -> Reply:
    reply = Reply(streamed=sse.is_event_stream(body), choices=1)
    if reply.streamed:
        assembler = MessageAssembler()
        for kind, event in sse.typed_events(body):
            note_error(reply, event)
            assembler.add(kind, event)
            reply.end_marker |= kind == "message_stop"
        message = assembler.message()
    else:
        note_error(reply, message := load_object(body) or {})
    blocks, usage = as_objects(message.get("content")), as_object(message.get("usage"))
    reply.envelope, reply.is_api = message, message.get("type") == "message" or "stop_reason" in message
    reply.content, reply.reasoning, reply.calls = (
        text_of(message.get("content")),
        thinking_in(blocks),
        calls_in(blocks),
    )
    if reason := as_text(message.get("stop_reason")):
        reply.finish_reason, reply.finish = reason, FINISHES.get(reason, "stop")
    reply.stopped_at = as_text(message.get("stop_sequence")) or None
    reply.cached_tokens = as_count(usage.get("cache_read_input_tokens"))
    parts = [as_count(usage.get(f"{kind}input_tokens")) for kind in ("", "cache_read_", "cache_creation_")]
    reply.prompt_tokens = as_count(sum(filter(None, parts))) or None
    reply.completion_tokens = as_count(usage.get("output_tokens"))
    return reply
