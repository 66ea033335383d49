"""Reduces an exchange to the hashes that link it into an episode. They hold no text of the conversation."""

import re
from functools import lru_cache
from hashlib import sha256
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from toolglass.verdicts import Verdict
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.formats.bfcl import sendable
from toolglass_adapters.harnesses import retry_count, session_ids
from toolglass_adapters.harnesses.reading import is_canned, resumes_from_summary
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.turn import Message, Request
from toolglass_adapters.wire.jsonio import dumps, loads

_WORD = re.compile(r"\w+")
_ID_IN_TEXT = re.compile(r"""['"]id['"]: ?['"]([^'"\s]{1,128})['"]""")
_SKETCH_CHARS = 2000
_REPLY_WORDS, _ECHO_WORDS = 4, 16
_NO_TURN: tuple[int, int, tuple[int, ...]] = (0, 0, ())


class Conversation(NamedTuple):
    """What a request says, whoever sent it. A suite's case is recognised by it."""

    system: int
    dialogue: int
    tools: int


class Keys(NamedTuple):
    """A key of 0 is absent. `echo` names the history's last assistant turn: the parent's reply, resent."""

    thread: int = 0
    """The episode label."""
    setup: int = 0
    """Upstream, model and channel."""
    history: int = 0
    reply: int = 0
    call: int = 0
    """The id of the reply's first call."""
    reply_sketch: tuple[int, ...] = ()
    prefix: int = 0
    """The history before the echo, which is the parent's `history`."""
    echo: int = 0
    echo_call: int = 0
    echo_sketch: tuple[int, ...] = ()
    request: int = 0
    """All that a retry has in common with the attempt before it."""
    retryable: str = ""
    """`always`, `if_marked` (only for a request that says it is a retry), or empty."""
    retry_count: int = 0
    """As OpenAI's and Anthropic's SDKs send it."""
    timed: bool = True
    duration_us: int = 0
    system: int = 0
    dialogue: int = 0
    tools: int = 0
    session: int = 0
    """The harness's own session, with the thread or agent inside it."""
    response: int = 0
    previous: int = 0
    """The `response` that this request continues."""
    without_last: int = 0
    """The history before a last message that follows no reply: the parent's, if the harness dropped that."""
    harness: int = 0
    """It stands in for the session of a harness that names none."""
    resumes: bool = False
    """Its history starts from a summary."""

    @property
    def conversation(self) -> Conversation:
        return Conversation(self.system, self.dialogue, self.tools)


# A stored format: the places in the JSON array. A new key goes at the end, and has a default.
_STORED_KEYS = (
    *("thread", "setup", "history", "reply", "call", "reply_sketch", "prefix", "echo", "echo_call"),
    *("echo_sketch", "request", "retryable", "retry_count", "timed", "duration_us", "system", "dialogue"),
    *("tools", "session", "response", "previous", "without_last", "harness", "resumes"),
)
_RELEASED_KEYS = 21
_stored_values = attrgetter(*_STORED_KEYS)


def encode_keys(keys: Keys) -> str:
    values = _stored_values(keys)
    return dumps(values if any(values[_RELEASED_KEYS:]) else values[:_RELEASED_KEYS]).decode()


def decode_keys(stored: str) -> Keys:
    return Keys(**dict(zip(_STORED_KEYS, loads(stored), strict=False)))


def _number(digest: bytes) -> int:
    return (int.from_bytes(digest[:8]) >> 1) or 1  # positive, and fits a BIGINT


def _key(data: bytes) -> int:
    return _number(sha256(data).digest())


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@lru_cache(maxsize=4096)
def _named(*names: object) -> int:
    return _key(ascii(names).encode())


def _normalised(message: Message) -> bytes:
    """Role, trimmed text and parsed arguments: what survives a harness's re-serialising."""
    text = without_reasoning(message.text) if message.role == "assistant" and message.text else message.text
    said = _encoded(f"\1{message.role}\0{message.media}\0{text.strip()}")
    if message.calls:
        said += dumps([[call.name, call.arguments or {}] for call in message.calls], sort_keys=True)
    return said


class Hashed(NamedTuple):
    """The hashes of a history's system messages and of all its others, and the size of those in bytes."""

    system: int
    dialogue: int
    size: int


class History(NamedTuple):
    """A history, hashed up to its last assistant turn and as a whole."""

    echo_start: int
    echo_end: int
    before_echo: Hashed
    whole: Hashed
    without_last: Hashed | None
    """Where a user's message ends it, and follows no turn of the model."""


class _Hashes:
    """Running hashes of the system messages and of all the others."""

    def __init__(self) -> None:
        self._system, self._dialogue, self._size = sha256(b"system"), sha256(), 0

    def after(self, messages: list[Message]) -> Hashed:
        for message in messages:
            said = _normalised(message)
            if message.role == "system":
                self._system.update(said)
            else:
                self._dialogue.update(said)
                self._size += len(said)
        return Hashed(_number(self._system.digest()), _number(self._dialogue.digest()), self._size)


@lru_cache(maxsize=256)
def _tools_key(*names: str) -> int:
    return _named(*sorted(map(sendable, names))) if names else 0


def conversation_of(request: Request) -> Conversation:
    system, dialogue, _ = _Hashes().after(request.messages)
    return Conversation(system, dialogue, _tools_key(*request.tools))


def _sketch(message: Message, size: int) -> tuple[int, ...]:
    """The smallest hashes of a message's words, which can show that one text is inside another."""
    text = " ".join([message.text, *(f"{call.name} {call.raw}" for call in message.calls)])
    words = set(_WORD.findall(text[:_SKETCH_CHARS]))
    return tuple(sorted([crc32(word.encode()) for word in words])[:size])


def contains(echo_sketch: tuple[int, ...], reply_sketch: tuple[int, ...]) -> bool:
    """Whether a reply's words occur in an echo, judged on those that the echo's sketch would hold."""
    ceiling = echo_sketch[-1] if len(echo_sketch) == _ECHO_WORDS else 2**32
    comparable = [word for word in reply_sketch if word <= ceiling]
    return bool(comparable) and all(word in echo_sketch for word in comparable)


def _echo_bounds(messages: list[Message]) -> tuple[int, int]:
    """Where the last run of assistant messages starts and ends. A trailing one is a prefill."""
    end = len(messages)
    while end and messages[end - 1].role == "assistant":
        end -= 1
    while end and messages[end - 1].role != "assistant":
        end -= 1
    start = end
    while start and messages[start - 1].role == "assistant":
        start -= 1
    return start, end


def hashed_history(messages: list[Message]) -> History:
    (start, end), hashes = _echo_bounds(messages), _Hashes()
    before_echo, roles = hashes.after(messages[:start]), [message.role for message in messages[-2:]]
    if roles not in (["user", "user"], ["tool", "user"]):
        return History(start, end, before_echo, hashes.after(messages[start:]), None)
    without_last = hashes.after(messages[start:-1])
    return History(start, end, before_echo, hashes.after(messages[-1:]), without_last)


def _first_call_id(message: Message) -> str:
    if message.calls:
        return message.calls[0].id
    found = _ID_IN_TEXT.search(message.text)  # some harnesses write their calls out as text
    return found[1] if found else ""


def _retryable(verdict: Verdict) -> str:
    status = verdict.facts.status
    if verdict.facts.exchange.withheld:
        return "always"
    if verdict.outcome in (Outcome.TRANSPORT_ERROR, Outcome.CLIENT_ABORT) or status in (408, 429):
        return "always"
    if status in (401, 403, 404) and verdict.facts.exchange.episode:  # as when a run is resumed
        return "always"
    if verdict.outcome in (Outcome.GATED, Outcome.REJECTED):
        # A refusal sent as a 500 is retried by SDKs, but the next sample is refused just the same.
        return "if_marked" if status >= 500 else ""
    return "always" if verdict.outcome in (Outcome.SERVER_ERROR, Outcome.SERVER_PARSE_FAILURE) else ""


def _turn_keys(scope: bytes, turn: Message, sketch_size: int) -> tuple[int, int, tuple[int, ...]]:
    """The hashes of an assistant turn and of its first call id, and a sketch if no call has an id."""
    call_id = _first_call_id(turn)
    sketch = () if turn.calls and call_id else _sketch(turn, sketch_size)
    return _key(_normalised(turn)), _key(scope + _encoded(call_id)) if call_id else 0, sketch


def belongs_to_an_episode(verdict: Verdict) -> bool:
    return verdict.outcome != Outcome.PASSTHROUGH and not verdict.facts.exchange.probe


def link_keys(verdict: Verdict, hashed: History) -> Keys:
    facts = verdict.facts
    exchange, request, reply = facts.exchange, facts.request, facts.delivered
    labelled = exchange.episode is not None
    session = [] if labelled else session_ids(exchange.request_headers)
    thread = _named(exchange.run, exchange.episode, *session)
    scope = thread.to_bytes(8)
    previous = _key(scope + b"response" + _encoded(request.previous_id)) if request.previous_id else 0
    is_linked = not labelled and facts.purpose not in (
        "title",
        "compaction",
    )  # those are episodes of their own
    has_echo = (
        is_linked and hashed.echo_end and not is_canned(facts.harness, request.messages[hashed.echo_end - 1])
    )
    start, end = (hashed.echo_start, hashed.echo_end) if has_echo else (0, 0)
    shorter = hashed.without_last if is_linked else None
    before = (hashed.before_echo.system ^ hashed.before_echo.dialogue ^ thread ^ previous or 1) if end else 0
    system, dialogue, _ = hashed.whole
    history, tools = (system ^ dialogue ^ thread ^ previous) or 1, _tools_key(*request.tools)
    said = echo = _NO_TURN
    if not labelled and (reply.content or reply.calls):
        said = _turn_keys(scope, Message("assistant", reply.content, reply.calls), _REPLY_WORDS)
    if turn := request.messages[start:end]:
        text, calls = "".join(part.text for part in turn), [call for part in turn for call in part.calls]
        echo = _turn_keys(scope, Message("assistant", text, calls), _ECHO_WORDS)
        if not echo[1] and (answered := next((one.call_id for one in request.messages[end:]), "")):
            echo = (echo[0], _key(scope + _encoded(answered)), echo[2])  # the harness dropped the call
    setup = _named(exchange.upstream, request.model, exchange.channel)
    return Keys(
        thread if labelled else 0,
        setup,
        history,
        *said,
        before,
        *echo,
        request=(history ^ _named(setup, exchange.case, request.seed, tools)) or 1,
        retryable=_retryable(verdict),
        retry_count=retry_count(exchange.request_headers),
        timed=exchange.timed,
        duration_us=int((exchange.duration_ms or 0) * 1000),
        system=system,
        dialogue=dialogue,
        tools=tools,
        session=thread if session else 0,
        response=_key(scope + b"response" + _encoded(reply.id)) if reply.id else 0,
        previous=previous,
        without_last=shorter.system ^ shorter.dialogue ^ thread ^ previous if shorter else 0,
        harness=_named(thread, facts.harness.name, exchange.session)
        if facts.harness and is_linked and not session
        else 0,
        resumes=is_linked and resumes_from_summary(facts.harness, request.messages),
    )
