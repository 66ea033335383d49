"""How a stack reveals what the model saw and said."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from toolglass_adapters.wire.headers import Headers, header
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_objects, as_text, dumps

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Question(Generic[T]):
    """A request to one of a stack's own endpoints, and how to read the answer."""

    path: str
    body: JsonObject | None
    """None for a GET."""
    read: "Callable[[JsonObject], T | Question[T] | None]"
    """Gives the answer, or the next question on the way to it."""


class Prompt(NamedTuple):
    """A request as the stack's template renders it."""

    text: str
    tokens: int | None = None
    """Its exact length, where the stack can count it."""
    ids: Sequence[int] = ()


class ModelInfo(NamedTuple):
    """What a stack says of one model."""

    largest_context: int | None = None
    can_think: bool = True
    is_remote: bool = False
    """Whether each request for it is passed on to a host elsewhere."""
    stores_responses: bool | None = False
    """Whether a later request can refer to a reply of the Responses API. None if that cannot be asked."""
    start_tokens: Sequence[str] = ()
    """Those that a completion's prompt must not begin with, since the stack adds the model's own."""


SAMPLING_KEYS = (
    *("temperature", "top_p", "top_k", "min_p", "typical_p"),
    *("repeat_penalty", "presence_penalty", "frequency_penalty"),
)


class ModelFiles(NamedTuple):
    """Which weights and which chat template stand behind a model's name, as far as the stack says."""

    digest: str | None = None
    template: str = ""
    has_own_prompt: bool = False
    """Whether the stack adds a system prompt of its owner's."""
    quantisation: str | None = None
    sampling: Mapping[str, float] | None = None
    """What it samples with on Chat Completions, where a request does not say."""

    @property
    def template_hash(self) -> str | None:
        return sha256(self.template.encode(errors="replace")).hexdigest()[:16] if self.template else None


Piece: TypeAlias = bytes | int
"""A token of the model's output: its bytes, or its id where the stack has yet to spell it."""


@dataclass(frozen=True, slots=True)
class Tap:
    """How a stack is made to add the model's raw output to a reply of one API."""

    fields: Mapping[str, object]
    """What the request's body gains."""
    take: Callable[[JsonObject], list[Piece]]
    """Takes the addition out of a reply, or out of one event of a stream, and gives the output in it."""
    is_asked_for: Callable[[JsonObject, Headers], bool] | None = None
    """For a client that can ask for the same in another way than by `fields` or `headers`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    by_token: bool = True
    """Whether each piece is one token, so that they can be checked against the reply's count."""
    has_end_token: bool = True
    in_streams: bool = True
    """Whether a stream has every token too. If not, it takes a replay."""
    in_errors: bool = True
    """False if a parser's error leaves no complete output, so that it takes a replay."""
    may_skip_tokens: bool = False
    """Whether tokens can be left out, as those of speculative decoding are, so that it takes a count."""
    starts_streams_early: bool = False
    """Whether the addition starts a stream that would otherwise have been an error status."""
    prompt_in: Callable[[JsonObject], Prompt | None] | None = None
    """Reads the prompt, if the addition has that too."""

    def is_wanted_by(self, body: JsonObject, headers: Headers) -> bool:
        """Whether the client wants this itself. It is then neither added nor taken out."""
        if self.is_asked_for:
            return self.is_asked_for(body, headers)
        return any(map(body.get, self.fields)) or any(header(headers, name.lower()) for name in self.headers)


NO_TAP = Tap({}, lambda _event: [], in_streams=False, in_errors=False)
"""For an API, or a model, whose replies cannot show the raw output."""


def logprob_pieces(tokens: object) -> list[Piece]:
    """The tokens behind log-probabilities. One can be part of a character, which only its bytes show.

    A special token may have no text at all, and then only its id tells of it.
    """
    pieces: list[Piece] = []
    for token in tokens if isinstance(tokens, list) else ():
        if not isinstance(token, dict):
            continue
        try:
            spelled = bytes(list(token["bytes"]))
        except (KeyError, TypeError, ValueError):
            spelled = as_text(token.get("token")).encode(errors="replace")
        pieces.append(spelled if spelled or (token_id := as_count(token.get("id"))) is None else token_id)
    return pieces


def take_logprobs(event: JsonObject) -> list[Piece]:
    """For Chat Completions, whose choices have `logprobs` only if they were asked for."""
    pieces: list[Piece] = []
    choices = event.get("choices")
    for choice in choices if isinstance(choices, list) else ():
        if isinstance(choice, dict) and isinstance(found := choice.pop("logprobs", None), dict):
            pieces += logprob_pieces(found.get("content"))
    return pieces


def token_ids(value: object) -> list[int]:
    return [one for one in value if as_count(one) is not None] if isinstance(value, list) else []


def render_by_tokens(
    body: JsonObject, detokenize: Callable[[str, list[int]], Question[str]]
) -> Question[Prompt]:
    """Asks for the token ids of a chat request, and then for their text."""

    def read(answer: JsonObject) -> Question[Prompt] | None:
        if not (ids := token_ids(answer.get("tokens"))):
            return None
        spelling = detokenize(as_text(body.get("model")), ids)

        def read_text(spelled: JsonObject) -> Prompt | None:
            text = spelling.read(spelled)
            return Prompt(text, len(ids), ids) if text and isinstance(text, str) else None

        return Question(spelling.path, spelling.body, read_text)

    return Question(
        "/tokenize", {key: value for key, value in body.items() if not key.startswith("stream")}, read
    )


def listed_model(model: str, read: Callable[[JsonObject], T | None]) -> Question[T]:
    """Asks what `/v1/models` says of a model."""

    def find(answer: JsonObject) -> T | None:
        listed = as_objects(answer.get("data"))
        return read(next((one for one in listed if one.get("id") == model), listed[0] if listed else {}))

    return Question("/v1/models", None, find)


def context_by_openai(model: str) -> Question[int]:
    return listed_model(model, lambda found: as_count(found.get("max_model_len")))


def values_of(answer: JsonObject, *keys: str) -> str:
    return dumps([answer.get(key) for key in keys]).decode()
