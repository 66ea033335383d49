"""OpenAI's Chat Completions, whole and streamed."""

from dataclasses import dataclass, field

from toolglass_adapters.jsonio import JsonObject, as_count, as_object, as_objects, as_text, load_object
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import Protocol, error_in, function_tool, text_of
from toolglass_adapters.turn import Call, Finish, Message, Reply, Request, native_call

_ROLES = {"developer": "system", "function": "tool"}
_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "tool_calls": "calls",
    "function_call": "calls",
    "content_filter": "filtered",
}
_FAILED_FINISHES = ("error", "abort")


def _call_entries(message: JsonObject) -> list[JsonObject]:
    if entries := message.get("tool_calls"):
        return as_objects([entries] if isinstance(entries, dict) else entries)
    legacy = message.get("function_call")
    return [{"function": legacy}] if legacy and isinstance(legacy, dict) else []


def _call(entry: JsonObject) -> Call:
    function = as_object(entry.get("function"))
    return native_call(as_text(function.get("name")), function.get("arguments"), as_text(entry.get("id")))


def read_message(message: JsonObject) -> Message:
    role = as_text(message.get("role"))
    return Message(
        _ROLES.get(role, role),
        text_of(message.get("content")),
        [_call(entry) for entry in _call_entries(message)] if role == "assistant" else [],
        as_text(message.get("tool_call_id")),
    )


def read_request(body: JsonObject) -> Request:
    specs = [as_object(tool.get("function")) or tool for tool in as_objects(body.get("tools"))]
    tools = map(function_tool, specs or as_objects(body.get("functions")))
    request = Request(
        model=as_text(body.get("model")) or None,
        messages=[read_message(message) for message in as_objects(body.get("messages"))],
        tools={tool.name: tool for tool in tools if tool.name},
        parallel=body.get("parallel_tool_calls") is not False,
        n=as_count(body.get("n")) or 1,
        max_tokens=as_count(body.get("max_completion_tokens")) or as_count(body.get("max_tokens")),
        stream=body.get("stream") is True,
        seed=as_count(body.get("seed")),
        has_stop_strings=bool(body.get("stop")),
    )
    choice = body.get("tool_choice") or body.get("function_call")
    if isinstance(choice, dict):
        request.chosen_tool = as_text((as_object(choice.get("function")) or choice).get("name")) or None
        choice = "required" if request.chosen_tool else as_object(choice.get("allowed_tools")).get("mode")
    if choice == "none":
        request.choice = "none"
    elif choice in ("required", "any"):
        request.choice = "required"
    return request


@dataclass(slots=True)
class _Draft:
    """A call whose pieces are still arriving."""

    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    whole: object = None
    shares_index: bool = False

    def continues_with(self, call_id: str, name: str, arguments: object) -> bool:
        """Some stacks give every call index 0, and some repeat the id and name on every piece."""
        if not name or not self.name:
            return True
        if call_id and self.id:
            return call_id == self.id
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
        call = native_call(self.name, "".join(self.pieces) or self.whole, self.id)
        if isinstance(self.whole, dict):
            call.irregular = "its arguments are an object where the protocol wants a string"
        elif self.shares_index:
            call.irregular = "it reuses the index of an earlier call"
        elif not self.id:
            call.irregular = "it has no id"
        return call


class _Assembler:
    """Folds the chunks of a stream, or the one object of a whole reply, into a `Reply`."""

    def __init__(self, streamed: bool) -> None:
        self.reply = Reply(streamed=streamed)
        self._content: list[str] = []
        self._reasoning: list[str] = []
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._other_choices: set[int] = set()

    def add(self, chunk: JsonObject) -> None:
        reply = self.reply
        if not reply.envelope:
            reply.envelope = chunk
        choices = chunk.get("choices")
        if "error" in chunk or choices is None:
            reply.error = reply.error or error_in(chunk)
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

    def _add_choice(self, choice: JsonObject) -> None:
        reply = self.reply
        reply.choices = 1
        delta = choice.get("delta") or choice.get("message")
        if isinstance(delta, dict):
            if content := delta.get("content") or delta.get("refusal"):
                self._content.append(text_of(content))
            if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
                self._reasoning.append(text_of(reasoning))
            for entry in _call_entries(delta):
                self._add_call(entry)
        if logprobs := choice.get("logprobs"):
            reply.logprobs += as_objects(as_object(logprobs).get("content"))
        if reason := as_text(choice.get("finish_reason")):
            reply.finish_reason, reply.finish = reason, _FINISHES.get(reason, "stop")
            reply.closing = choice
            if reason in _FAILED_FINISHES:
                reply.error = reply.error or error_in(choice) or f"the finish reason is {reason!r}"

    def _add_call(self, entry: JsonObject) -> None:
        function = as_object(entry.get("function"))
        piece = as_text(entry.get("id")), as_text(function.get("name")), function.get("arguments")
        index = as_count(entry.get("index"))
        draft = self._by_index.get(index) if self.reply.streamed else None
        if draft is None and index is None and self._drafts and self.reply.streamed:
            draft = self._drafts[-1]
        if draft is None or not draft.continues_with(*piece):
            draft = self._by_index[index] = _Draft(piece[0], shares_index=draft is not None)
            self._drafts.append(draft)
        draft.add(*piece)

    def _add_usage(self, chunk: JsonObject) -> None:
        reply = self.reply
        if usage := as_object(chunk.get("usage")):
            reply.prompt_tokens = as_count(usage.get("prompt_tokens"))
            reply.completion_tokens = as_count(usage.get("completion_tokens"))
            details = as_object(usage.get("completion_tokens_details"))
            reply.reasoning_tokens = as_count(details.get("reasoning_tokens")) or 0
        elif timings := as_object(chunk.get("timings")):  # llama.cpp sends these without being asked
            fresh, cached = as_count(timings.get("prompt_n")), as_count(timings.get("cache_n"))
            if fresh is not None and cached is not None:
                reply.prompt_tokens = as_count(fresh + cached)
            reply.completion_tokens = as_count(timings.get("predicted_n"))

    def finish(self) -> Reply:
        reply = self.reply
        reply.content, reply.reasoning = "".join(self._content), "".join(self._reasoning)
        reply.calls = [draft.call() for draft in self._drafts]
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
            chunk = load_object(data) or {}
            message = error_in(chunk) or as_text(chunk.get("message")) or data.decode(errors="replace")
            reply.error = reply.error or message
        elif found := load_object(data):
            assembler.add(found)
    return assembler.finish()


def error_body(code: str, message: str) -> JsonObject:
    return {"error": {"message": message, "type": "toolglass_error", "param": None, "code": code}}


CHAT = Protocol("chat", "/chat/completions", (b"[DONE]",), read_request, read_reply, error_body)
