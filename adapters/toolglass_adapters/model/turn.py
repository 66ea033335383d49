"""The neutral model of one turn. Every protocol is read into it, and nothing downstream sees a protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from toolglass_adapters.wire.jsonio import JsonObject, TooDeepError, dumps, loads

Source: TypeAlias = Literal["native", "content", "reasoning"]
Choice: TypeAlias = Literal["auto", "none", "required"]
Finish: TypeAlias = Literal["stop", "length", "calls", "filtered"]
CUT: tuple[Finish, ...] = ("length", "filtered")
"""The finishes that are not the model's own."""
ToolKind: TypeAlias = Literal["function", "custom", "built_in", "server"]
"""A `custom` tool takes plain text. The API fixes the form of the other two: the harness runs a `built_in`
one, and the server runs a `server` one within its reply."""


@dataclass(slots=True)
class Tool:
    name: str
    description: str = ""
    schema: JsonObject | None = None
    kind: ToolKind = "function"
    namespace: str = ""
    deferred: bool = False
    """It stays out of the prompt until a search loads it."""
    is_loaded_later: bool = field(default=False, compare=False)
    """It came in an item of the history, so the prompt before that item stays as it was."""

    @property
    def freeform(self) -> bool:
        """Whether there is no JSON Schema to break."""
        return self.kind != "function"

    @property
    def takes_parameters(self) -> bool:
        schema = self.schema or {}
        return any(schema.get(key) for key in ("properties", "required", "$ref", "allOf", "anyOf", "oneOf"))


@dataclass(slots=True)
class Call:
    """An attempt to call a tool. `arguments` is None when it does not parse, and `problem` says why."""

    name: str
    arguments: JsonObject | None
    raw: str = ""
    id: str = ""
    source: Source = "native"
    dialect: str | None = None
    problem: str | None = None
    irregular: str | None = None
    """What about the call's form breaks clients, although it can be read."""
    too_deep: bool = False
    """It may well be JSON, but is nested too deeply to be read."""
    untyped: bool = False
    """Its dialect writes every value as bare text, so that only the schema gives it a type."""
    lacks_marker: bool = False
    """It is broken only for want of a closing marker, which a stack can take out of the text."""
    kind: ToolKind = "function"
    namespace: str = ""
    rest: str = field(default="", compare=False)
    """Where `raw` ends because JSON broke there: the start of the text that follows."""
    doubt: str | None = field(default=None, compare=False)
    """Why a call that stands in a text may not be one that the model makes. It is then never delivered."""

    @property
    def built_in(self) -> bool:
        """Whether its name and form are the API's own."""
        return self.kind in ("built_in", "server")


def not_json(name: str, raw: str, subject: str, error: ValueError, call_id: str = "") -> Call:
    """A call that JSON's parser refused. `subject` says which part, as in "the arguments are"."""
    problem = f"{subject} not JSON: {error}"
    return Call(name, None, raw, call_id, problem=problem, too_deep=isinstance(error, TooDeepError))


def native_call(name: str, arguments: object, call_id: str = "") -> Call:
    """A call from a protocol's own fields, where arguments are JSON text or already an object."""
    if isinstance(arguments, dict):
        return Call(name, arguments, dumps(arguments).decode(), call_id)
    if arguments is None:
        arguments = ""
    raw = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    if not raw.strip():
        return Call(name, None, "", call_id, problem="the arguments are empty")
    try:
        value = loads(raw)
    except ValueError as error:
        return not_json(name, raw, "the arguments are", error, call_id)
    if isinstance(value, dict):
        return Call(name, value, raw, call_id)
    fault = "JSON-encoded twice" if isinstance(value, str) else "not a JSON object"
    return Call(name, None, raw, call_id, problem=f"the arguments are {fault}")


@dataclass(slots=True)
class Message:
    role: str
    """`system`, `user`, `assistant` or `tool`; any other role is kept as it came."""
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    """For a tool result, the call that it answers."""
    media: int = 0
    """A checksum of the parts that are not text, such as images."""
    has_reasoning: bool = False
    """Whether an assistant turn comes with its reasoning, in a field of its own."""
    reasoning: str = ""
    """Its text, unless that is encrypted."""
    is_error: bool | None = None
    """For a tool result, what the protocol's own mark says. None where there is no mark."""
    parts: tuple[str, ...] = field(default=(), compare=False)
    """The texts that it came in, if those are several."""
    images: tuple[str, ...] = field(default=(), compare=False)
    """The URL of each part that is not text. It is empty for one that is no image."""
    is_developer: bool = field(default=False, compare=False)
    """Whether a system message came with the role `developer`, which some stacks do not know."""

    @property
    def texts(self) -> tuple[str, ...]:
        return self.parts or (self.text,)


def as_one_turn(parts: Sequence[Message]) -> Message:
    """Some harnesses send a turn's text and its calls as separate messages."""
    if len(parts) == 1:
        return parts[0]
    return Message(
        "assistant",
        "".join(part.text for part in parts),
        [call for part in parts for call in part.calls],
        has_reasoning=any(part.has_reasoning for part in parts),
        reasoning="".join(part.reasoning for part in parts),
        parts=tuple(text for part in parts for text in part.texts if text),
    )


@dataclass(slots=True)
class Request:
    model: str | None = None
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Tool] = field(default_factory=dict)
    choice: Choice = "auto"
    chosen_tool: str | None = None
    allowed_tools: tuple[str, ...] | None = None
    """The names that `tool_choice` limits the model to."""
    parallel: bool = True
    n: int = 1
    max_tokens: int | None = None
    context_size: int | None = None
    """In tokens, where the request sets it."""
    stream: bool = False
    seed: int | None = None
    stop: tuple[str, ...] = ()
    format_field: str | None = None
    """The field that holds the reply to a JSON format, if one does."""
    keeps_reasoning: bool = False
    """Whether it asks the chat template to render the reasoning of earlier turns."""
    has_retired_tools: bool = False
    """Whether its tools came in `functions`."""
    temperature: float | None = None
    previous_id: str = ""
    """The stored reply that this request continues."""
    is_partial: bool = False
    """Whether the server holds part of the history."""

    @property
    def follows_result(self) -> bool:
        return bool(self.messages) and self.messages[-1].role == "tool"

    @property
    def has_new_results(self) -> bool:
        """Whether a result has come since the model's last turn. A harness's own message may follow it."""
        roles = (message.role for message in reversed(self.messages))
        return next((role for role in roles if role in ("tool", "assistant")), None) == "tool"


@dataclass(slots=True)
class Reply:
    """The first choice of a reply, with a stream already joined."""

    is_api: bool = False
    """Whether the body had the protocol's shape at all."""
    streamed: bool = False
    content: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: Finish | None = None
    finish_reason: str | None = None
    """The stack's own word for `finish`."""
    stopped_at: str | None = None
    """The stop string that ended it, where the stack says which."""
    end_marker: bool = False
    not_an_answer: str | None = None
    """What it is, if it only acknowledges the request."""
    loaded_tools: list[Tool] = field(default_factory=list)
    """Those that the server's own search added on the way."""
    error: str | None = None
    error_code: str = ""
    id: str = ""
    """Only where a later request can refer to it."""
    prompt_tokens: int | None = None
    """Cached tokens included."""
    cached_tokens: int | None = None
    prefill_ms: float | None = None
    """The time that the stack took to read the prompt."""
    completion_tokens: int | None = None
    reasoning_tokens: int = 0
    choices: int = 0
    logprobs: list[JsonObject] = field(default_factory=list)
    envelope: JsonObject = field(default_factory=dict)
    """The first object of the body. Stacks are recognised by it and by `closing`."""
    closing: JsonObject = field(default_factory=dict)
    """The object that carried the finish reason."""

    @property
    def calls_to_run(self) -> list[Call]:
        """The calls that the server leaves to the harness."""
        return [call for call in self.calls if call.kind != "server"]
