"""Reads Chat Completions requests and replies into the neutral model."""

from dataclasses import dataclass, field

from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Call, Finish, Message, Reply, Request, Tool, native_call
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import (
    custom_tool,
    error_in,
    function_tool,
    is_json_format,
    media_of,
    note_error,
    stop_strings,
    temperature_of,
    text_of,
)
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, load_object

_NEEDS_NO_ID = "function_call"  # the retired field has none
OBJECT_ARGUMENTS = "its arguments are an object where the protocol wants a string"
_ROLES = {"developer": "system", "function": "tool"}
FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "repetition": "length",
    "tool_calls": "calls",
    "function_call": "calls",
    "content_filter": "filtered",
}
FAILED_FINISHES = ("error", "abort", "server_interrupted", "insufficient_system_resource", "network_error")
_UNREAD_CALL = "MALFORMED_FUNCTION_CALL"  # Gemini's, which gateways pass on with a prefix or in lower case
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking", "thinking_blocks")
_GRAMMAR_KEYS = ("grammar", "json_schema", "guided_json", "structured_outputs")


def _call_entries(message: JsonObject) -> list[JsonObject]:
    if entries := message.get("tool_calls"):
        return as_objects([entries] if isinstance(entries, dict) else entries)
    legacy = message.get("function_call")
    return [{"function": legacy, "id": _NEEDS_NO_ID}] if legacy and isinstance(legacy, dict) else []


def _parts(entry: JsonObject) -> tuple[str, str, object]:
    """A call's id, name and arguments, or a piece of each."""
    function = as_object(entry.get("function") or entry.get("custom"))
    return (
        as_text(entry.get("id")),
        as_text(function.get("name")),
        function.get("arguments", function.get("input")),
    )


def _real_id(call_id: str) -> str:
    return "" if call_id == _NEEDS_NO_ID else call_id


def _call(entry: JsonObject) -> Call:
    call_id, name, arguments = _parts(entry)
    call = native_call(name, arguments, _real_id(call_id))
    if "custom" in entry:
        call.kind = "custom"
    elif isinstance(arguments, dict):
        call.irregular = OBJECT_ARGUMENTS
    return call


def _tool(entry: JsonObject) -> Tool:
    kind = as_text(entry.get("type"))
    if kind == "custom":
        return custom_tool(as_object(entry.get("custom")))
    tool = function_tool(as_object(entry.get("function")) or entry)
    return tool if tool.name or kind in ("", "function") else Tool(kind, kind="server")


def read_message(message: JsonObject) -> Message:
    role, content = as_text(message.get("role")), message.get("content")
    media = message.get("images") or content
    found = Message(
        _ROLES.get(role, role), text_of(content), media=media_of(media) if isinstance(media, list) else 0
    )
    if role == "assistant":
        found.calls = [_call(entry) for entry in _call_entries(message)]
        if any(map(message.get, _REASONING_KEYS)):
            found.has_reasoning, found.reasoning = (
                True,
                reasoning_of(message) or as_text(message.get("thinking")),
            )
    else:
        found.call_id = as_text(message.get("tool_call_id"))
    return found


def _name_in(choice: JsonObject) -> str:
    """The tool that a `tool_choice`, or an entry of its list, names."""
    return as_text((as_object(choice.get("function") or choice.get("custom")) or choice).get("name"))


def _read_choice(request: Request, choice: object) -> None:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = as_object(choice.get("allowed_tools")) or choice  # Responses does not nest it
        entries = as_objects(allowed.get("tools"))
        request.allowed_tools = tuple(_name_in(entry) or as_text(entry.get("type")) for entry in entries)
        choice = allowed.get("mode")
    elif isinstance(choice, dict):
        kind = as_text(choice.get("type"))  # one of the API's own tools is chosen by its type
        request.chosen_tool = _name_in(choice) or (kind if kind in request.tools else None)
        choice = "required" if request.chosen_tool else None
    if choice == "none":
        request.choice = "none"
    elif choice in ("required", "any"):
        request.choice = "required"


def _format_field(body: JsonObject) -> str | None:
    if is_json_format(body.get("response_format")):
        return "response_format"
    return next((key for key in _GRAMMAR_KEYS if body.get(key)), None)


def read_request(body: JsonObject) -> Request:
    messages, template = as_objects(body.get("messages")), as_object(body.get("chat_template_kwargs"))
    # SGLang also offers the tools that a system message carries.
    carried = [tool for message in messages if "tools" in message for tool in as_objects(message["tools"])]
    request = Request(
        model=as_text(body.get("model")) or None,
        messages=[read_message(message) for message in messages],
        tools=by_name(map(_tool, [*as_objects(body.get("tools") or body.get("functions")), *carried])),
        parallel=body.get("parallel_tool_calls") is not False,
        n=as_count(body.get("n")) or 1,
        max_tokens=as_count(body.get("max_completion_tokens")) or as_count(body.get("max_tokens")),
        stream=body.get("stream") is True,
        seed=as_count(body.get("seed")),
        stop=stop_strings(body.get("stop")),
        format_field=_format_field(body),
        keeps_reasoning=template.get("preserve_thinking") is True or template.get("clear_thinking") is False,
        has_retired_tools=bool(body.get("functions")) and not body.get("tools"),
        temperature=temperature_of(body),
    )
    _read_choice(request, body.get("tool_choice") or body.get("function_call"))
    return request


@dataclass(slots=True)
class _Draft:
    """A call whose pieces are still arriving."""

    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    whole: object = None
    shares_index: bool = False
    is_custom: bool = False

    def continues_with(self, call_id: str, name: str, arguments: object) -> bool:
        """Some stacks give every call index 0, and some repeat the id and name on every piece."""
        if not name or not self.name:
            return True
        if call_id and self.id and call_id != self.id:
            return False
        opens = isinstance(arguments, dict) or as_text(arguments).lstrip().startswith("{")
        if not opens and name == self.name:
            return True
        return self.whole is None and load_object("".join(self.pieces)) is None

    def add(self, call_id: str, name: str, arguments: object) -> None:
        self.id = self.id or call_id
        if name != self.name:
            self.name += name
        if isinstance(arguments, str):
            self.pieces.append(arguments)
        elif arguments is not None:
            self.whole = arguments

    def call(self) -> Call:
        call = native_call(self.name, "".join(self.pieces) or self.whole, _real_id(self.id))
        call.kind = "custom" if self.is_custom else "function"
        if isinstance(self.whole, dict):
            call.irregular = OBJECT_ARGUMENTS
        elif self.shares_index:
            call.irregular = "it reuses the index of an earlier call"
        elif not self.id:
            call.irregular = "it has no id"
        return call


class CallAssembler:
    """Joins the native calls of one choice, from its message or from its deltas."""

    def __init__(self, streamed: bool) -> None:
        self._streamed = streamed
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}

    @property
    def next_index(self) -> int:
        return max([len(self._drafts), *(index + 1 for index in self._by_index if index is not None)])

    def add(self, delta: JsonObject) -> None:
        for entry in _call_entries(delta):
            piece = _parts(entry)
            index, draft = as_count(entry.get("index")), None
            if self._streamed and self._drafts:
                draft = self._drafts[-1] if index is None else self._by_index.get(index)
            if draft is None or not draft.continues_with(*piece):
                draft = self._by_index[index] = _Draft(piece[0], shares_index=draft is not None)
                self._drafts.append(draft)
            draft.add(*piece)
            draft.is_custom |= "custom" in entry and "function" not in entry

    def calls(self) -> list[Call]:
        return [draft.call() for draft in self._drafts]


def reasoning_of(delta: JsonObject) -> str:
    found = delta.get("reasoning_content") or delta.get("reasoning")
    return text_of(found) if found else ""


class _Assembler:
    """Folds the chunks of a stream, or the one object of a whole reply, into a `Reply`."""

    def __init__(self, streamed: bool) -> None:
        self.reply = Reply(streamed=streamed)
        self._content: list[str] = []
        self._reasoning: list[str] = []
        self._calls = CallAssembler(streamed)
        self._other_choices: set[int] = set()

    def add(self, chunk: JsonObject) -> None:
        reply = self.reply
        if not reply.envelope:
            reply.envelope = chunk
        choices = chunk.get("choices")
        if "error" in chunk or choices is None:
            note_error(reply, chunk)
        if "usage" in chunk or "timings" in chunk:
            self._add_usage(chunk)
        if not isinstance(choices, list):
            return
        reply.is_api = True
        for position, choice in enumerate(choices):
            if not isinstance(choice, dict):
                continue
            if index := as_count(choice.get("index")) if reply.streamed else position:
                self._other_choices.add(index)
            else:
                self._add_choice(choice)

    def _add_delta(self, delta: JsonObject) -> None:
        if content := delta.get("content") or delta.get("refusal"):
            self._content.append(text_of(content))
        elif "audio" in delta:
            self._content.append(as_text(as_object(delta["audio"]).get("transcript")))
        if reasoning := reasoning_of(delta):
            self._reasoning.append(reasoning)
        self._calls.add(delta)

    def _add_choice(self, choice: JsonObject) -> None:
        reply = self.reply
        reply.choices = 1
        # Some hosts send both: the `message` of a stream repeats it, and a whole reply's `delta` is empty.
        first, second = ("delta", "message") if reply.streamed else ("message", "delta")
        delta = choice.get(first) or choice.get(second)
        if isinstance(delta, dict):
            if len(delta) == 1 and isinstance(text := delta.get("content"), str):  # most of a stream
                self._content.append(text)
            else:
                self._add_delta(delta)
        if logprobs := choice.get("logprobs"):
            reply.logprobs += as_objects(as_object(logprobs).get("content"))
        if (reason := choice.get("finish_reason")) and isinstance(reason, str):
            reply.finish_reason, reply.finish = reason, FINISHES.get(reason, "stop")
            reply.closing = choice
            reply.stopped_at = as_text(choice.get("stop_reason") or choice.get("matched_stop")) or None
            if _UNREAD_CALL in f"{reason} {choice.get('native_finish_reason')}".upper():
                reply.error = reply.error or f"the finish reason is {_UNREAD_CALL}"
            elif reason in FAILED_FINISHES:
                reply.error = reply.error or error_in(choice) or f"the finish reason is {reason!r}"

    def _add_usage(self, chunk: JsonObject) -> None:
        reply = self.reply
        if usage := as_object(chunk.get("usage")):
            reply.prompt_tokens = as_count(usage.get("prompt_tokens"))
            reply.completion_tokens = as_count(usage.get("completion_tokens"))
            details = as_object(usage.get("completion_tokens_details"))
            reply.reasoning_tokens = as_count(details.get("reasoning_tokens")) or 0
            reply.cached_tokens = as_count(as_object(usage.get("prompt_tokens_details")).get("cached_tokens"))
        if timings := as_object(chunk.get("timings")):  # llama.cpp sends these without being asked
            fresh, reply.cached_tokens = as_count(timings.get("prompt_n")), as_count(timings.get("cache_n"))
            if not usage and fresh is not None and reply.cached_tokens is not None:
                reply.prompt_tokens = as_count(fresh + reply.cached_tokens)
            if not usage:
                reply.completion_tokens = as_count(timings.get("predicted_n"))

    def finish(self) -> Reply:
        reply = self.reply
        reply.content, reply.reasoning = "".join(self._content), "".join(self._reasoning)
        reply.calls = self._calls.calls()
        reply.choices += len(self._other_choices)
        return reply


def read_reply(body: bytes) -> Reply:
    assembler = _Assembler(sse.is_event_stream(body))
    reply = assembler.reply
    if not reply.streamed:
        assembler.add(load_object(body) or {})
        return assembler.finish()
    for name, data in sse.events(body):
        if data == b"[DONE]":
            reply.end_marker = True
        elif name == b"error":
            note_error(reply, sse.error_event(data))
        elif found := load_object(data):
            assembler.add(found)
    return assembler.finish()
