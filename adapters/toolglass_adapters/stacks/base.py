"""What Toolglass knows about a serving stack."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from toolglass_adapters.model.exchange import Headers
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.wire.jsonio import JsonObject, as_objects

T = TypeVar("T")
Blame: TypeAlias = Literal["stack", "model", "harness", "undetermined"]


@dataclass(frozen=True, slots=True)
class Signature:
    """An error message with a known meaning."""

    name: str
    outcome: Literal["server_parse_failure", "gated", "rejected", "server_error"]
    pattern: str
    because: str
    """Completes "The server refused the request because …", or "… failed because …"."""
    blame: Blame = "undetermined"
    fix: str | None = None
    identifies: bool = True
    """Whether only this stack says it."""
    needs: Literal["server_fault", "earlier_calls", "broken_call"] | None = None
    """For messages with two meanings: not a 4xx, or a history that holds calls, or a broken one."""


@dataclass(frozen=True, slots=True)
class VersionEndpoint:
    path: str
    key: str
    """The one field that is kept: such answers can hold launch arguments, keys among them."""


@dataclass(frozen=True, slots=True)
class Question(Generic[T]):
    """A request to one of a stack's own endpoints, and how to read the answer."""

    path: str
    body: JsonObject | None
    """None for a GET."""
    read: Callable[[JsonObject], T | None]


class Completion(NamedTuple):
    text: str
    cut: bool


@dataclass(frozen=True, slots=True)
class Introspection:
    """How a stack reveals what the model sees and writes. Bodies are of Chat Completions or /api/chat."""

    context_size: Callable[[str], Question[int]]
    """From the model's name."""
    render: Callable[[str, JsonObject], Question[str]]
    """From the request's path and body."""
    complete: Callable[[str, JsonObject, Request], Question[Completion]]
    """Completes a rendered prompt with no parser or grammar, sampling as the request does."""


@dataclass(frozen=True, slots=True)
class Stack:
    name: str
    title: str
    recognise: Callable[[Headers, Reply], str | None] = lambda _headers, _reply: None
    """The version if the reply is this stack's ("" when the reply does not say), or else None."""
    signatures: tuple[Signature, ...] = ()
    fixes: Mapping[str, str] = field(default_factory=dict)
    """By outcome or flag."""
    parser_flags: str | None = None
    """How to start it with the tool-call parser `{}`."""
    version_endpoints: tuple[VersionEndpoint, ...] = ()
    introspection: Introspection | None = None
    cuts_prompts: bool = False
    """Whether it shortens a prompt that does not fit, and says nothing."""
    seen_live: bool = False


def choice_has(reply: Reply, key: str) -> bool:
    """Streams carry a stack's own keys on every choice, or only on the last."""
    if reply.closing:
        return key in reply.closing
    return any(key in choice for choice in as_objects(reply.envelope.get("choices")))


def sampling_of(body: JsonObject, request: Request) -> JsonObject:
    """Under the names that Ollama's options and llama.cpp share."""
    kept = {
        key: body.get(key) for key in ("top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty")
    }
    kept |= {"temperature": request.temperature, "seed": request.seed}
    return {key: value for key, value in kept.items() if value is not None}
