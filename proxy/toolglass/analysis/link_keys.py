"""Reduces an exchange to the hashes that link it into an episode. They hold no text of the conversation."""

import re
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from toolglass.classify import Verdict
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.exchange import header
from toolglass_adapters.jsonio import dumps
from toolglass_adapters.turn import Call, Message

_WORD = re.compile(r"\w+")
_ID_IN_TEXT = re.compile(r"""['"]id['"]: ?['"]([^'"\s]{4,128})['"]""")
_SKETCH_CHARS = 2000
_REPLY_WORDS, _ECHO_WORDS = 4, 16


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
    marked_retry: bool = False
    timed: bool = True
    duration_us: int = 0


def _number(digest: bytes) -> int:
    return (int.from_bytes(digest[:8]) >> 1) or 1  # positive, and fits a BIGINT


def key_of(*parts: object) -> int:
    return _number(sha256(repr(parts).encode(errors="backslashreplace")).digest())


def _normalised(message: Message) -> bytes:
    """Role, trimmed text and parsed arguments: what survives a harness's re-serialising."""
    text = without_reasoning(message.text) if message.role == "assistant" and message.text else message.text
    parts = [f"\1{message.role}\0{text.strip()}".encode(errors="surrogatepass")]
    for call in message.calls:
        parts.append(dumps([call.name, call.arguments or {}], sort_keys=True))
    return b"\0".join(parts)


def _said(text: str, calls: list[Call]) -> Message:
    return Message("assistant", text, calls)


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


def _first_call_id(message: Message) -> str:
    if message.calls:
        return message.calls[0].id
    found = _ID_IN_TEXT.search(message.text)  # some harnesses write their calls out as text
    return found[1] if found else ""


def _retryable(verdict: Verdict) -> str:
    status = verdict.evidence.status
    if verdict.outcome in ("transport_error", "client_abort") or status in (408, 429):
        return "always"
    if verdict.outcome in ("gated", "rejected"):
        # A refusal sent as a 500 is retried by SDKs, but the next sample is refused just the same.
        return "if_marked" if status >= 500 else ""
    return "always" if verdict.outcome in ("server_error", "server_parse_failure") else ""


def link_keys(verdict: Verdict) -> Keys | None:
    """None for traffic that belongs to no episode."""
    evidence = verdict.evidence
    exchange, request, reply = evidence.exchange, evidence.request, evidence.reply
    if verdict.outcome == "passthrough":
        return None
    scope = repr((exchange.run, exchange.episode)).encode(errors="backslashreplace")
    start, end = _echo_bounds(request.messages)
    digest = sha256(scope + b"".join(map(_normalised, request.messages[:start])))
    prefix = _number(digest.digest())
    digest.update(b"".join(map(_normalised, request.messages[start:])))
    history = _number(digest.digest())
    setup = key_of(exchange.upstream, request.model, exchange.channel)
    keys = Keys(
        setup=setup,
        history=history,
        request=key_of(history, setup, list(request.tools), request.seed, exchange.case),
        retryable=_retryable(verdict),
        marked_retry=(header(exchange.request_headers, "x-stainless-retry-count") or "0") != "0",
        timed=exchange.timed,
        duration_us=int((exchange.duration_ms or 0) * 1000),
    )
    if exchange.episode is not None:
        return keys._replace(thread=key_of(scope))
    if reply.content or reply.calls:
        said = _said(reply.content, reply.calls)
        call_id = reply.calls[0].id if reply.calls else ""
        keys = keys._replace(
            reply=key_of(_normalised(said)),
            call=key_of(scope, call_id) if call_id else 0,
            reply_sketch=_sketch(said, _REPLY_WORDS),
        )
    if end:
        turn = request.messages[start:end]
        echo = _said("".join(part.text for part in turn), [call for part in turn for call in part.calls])
        echo_id = _first_call_id(echo)
        keys = keys._replace(
            prefix=prefix,
            echo=key_of(_normalised(echo)),
            echo_call=key_of(scope, echo_id) if echo_id else 0,
            echo_sketch=_sketch(echo, _ECHO_WORDS),
        )
    return keys
