"""Reduces an exchange to what is needed to compare it with the next turn. It holds no text.

Comparing digests spares the recorder from reading the turn before again, and works where no body is kept.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple
from zlib import crc32

from toolglass.episodes.keys import Hashed, History
from toolglass.episodes.toolsets import Toolset, checksum
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.results import reports_error
from toolglass.verdicts.steps import Step, steps_backwards
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.model.turn import Call, Message, Request
from toolglass_adapters.wire.jsonio import dumps, loads

_CALLS, _VALUES = 128, 32
_VALUE_BITS = 0xFFFF  # enough to notice a change, and too little to give a value away


class CallDigest(NamedTuple):
    """The checksums of a call. An id of 0 is absent."""

    id: int
    name: int
    values: Sequence[int]
    """One for each argument, with its name."""
    position: int = 0
    """Its place among the exchange's stored calls."""
    valid: bool = True


class ResultDigest(NamedTuple):
    """The checksums of the call that a result answers, and whether it reports an error."""

    id: int
    name: int
    is_error: bool


class Repeatable(NamedTuple):
    """A request that a harness would send again only because something went wrong."""

    request: int
    case: int
    started_us: int
    ended_us: int


class TurnDigest(NamedTuple):
    """It is stored as a JSON array, so a new field goes at the end, and has a default."""

    turns: int
    """How many turns of the model the history has."""
    opening: int
    """The first message that is not a system message."""
    before_echo: Hashed
    whole: Hashed
    tool_names: int
    tool_order: int
    tool_definitions: int
    made: Sequence[CallDigest]
    """The calls that the harness got."""
    replayed: Sequence[CallDigest]
    """Those of the history's last turn."""
    results: Sequence[ResultDigest]
    names_a_tool: bool
    """Whether the text of that turn does, as when a harness writes calls out."""
    reasoned: bool
    replays_reasoning: bool
    parallel: bool
    is_partial: bool
    prompt_tokens: int | None
    cached_tokens: int | None
    has_missed_edit: bool = False
    is_refused: bool = False
    repeatable: Repeatable | None = None


def encode_digest(digest: TurnDigest) -> str:
    calls = {name: list(map(tuple, getattr(digest, name))) for name in ("made", "replayed", "results")}
    plain = digest._asdict() | calls | {"before_echo": (*digest.before_echo,), "whole": (*digest.whole,)}
    plain["repeatable"] = digest.repeatable and (*digest.repeatable,)
    return dumps(list(plain.values())).decode()


def decode_digest(stored: str) -> TurnDigest:
    plain = TurnDigest(*loads(stored))
    return plain._replace(
        before_echo=Hashed(*plain.before_echo),
        whole=Hashed(*plain.whole),
        made=[CallDigest(*one) for one in plain.made],
        replayed=[CallDigest(*one) for one in plain.replayed],
        results=[ResultDigest(*one) for one in plain.results],
        repeatable=plain.repeatable and Repeatable(*plain.repeatable),
    )


def _value_checksum(name: str, value: object) -> int:
    """A harness that sends 5 back for "5", or 5 for 5.0, has lost nothing."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) else dumps(value, sort_keys=True).decode()
    return checksum(f"{name}\0{text}") & _VALUE_BITS


def _call_digest(call: Call, position: int = 0, *, valid: bool = True) -> CallDigest:
    given = ((name, value) for name, value in (call.arguments or {}).items() if value is not None)
    values = [_value_checksum(name, value) for name, value in islice(sorted(given), _VALUES)]
    return CallDigest(checksum(call.id), checksum(call.name), values, position, valid)


def _made(facts: Facts) -> Iterator[CallDigest]:
    """Each call that the harness got, with the stored call that it came from."""
    delivered, stored = facts.delivered.calls[:_CALLS], enumerate(facts.calls)
    for call in delivered:
        for position, checked in stored:
            if checked.name == call.name or len(delivered) == len(facts.calls):
                if call.kind != "server":
                    yield _call_digest(call, position, valid=checked.fault is None)
                break


def _results(request: Request, step: Step | None) -> list[ResultDigest]:
    if step and step.calls:
        answered = [(call.id, call.name, result) for call, result in step.answered_calls() if result]
    else:
        latest = takewhile(lambda message: message.role != "assistant", reversed(request.messages))
        answered = [(one.call_id, "", one) for one in reversed(list(latest)) if one.role == "tool"]
    return [
        ResultDigest(checksum(call_id), checksum(name), reports_error(result))
        for call_id, name, result in answered[:_CALLS]
    ]


def _turns(messages: Sequence[Message]) -> int:
    return sum(one.role == "assistant" != after.role for one, after in pairwise(messages))


def _repeatable(facts: Facts) -> Repeatable | None:
    """None for a suite, a replay, a client that samples, and an episode that the harness did not label."""
    exchange, request = facts.exchange, facts.request
    is_sampled = request.temperature or request.n > 1 or facts.gold or exchange.replay_of
    if exchange.episode is None or is_sampled or exchange.reconstructed or not facts.delivered.calls:
        return None
    asked = crc32(exchange.request_body, checksum(f"{exchange.upstream}\0{exchange.channel}"))
    ended_us = exchange.started_us + int((exchange.duration_ms or 0) * 1000)
    return Repeatable(asked, checksum(exchange.case or ""), exchange.started_us, ended_us)


def digest_of(facts: Facts, history: History, toolset: Toolset) -> TurnDigest:
    request, step = facts.request, next(steps_backwards(facts.request.messages), None)
    turn = step.turn if step else Message("assistant")
    return TurnDigest(
        _turns(request.messages),
        checksum(next((one.text for one in request.messages if one.role != "system"), "")),
        history.before_echo,
        history.whole,
        *toolset.checksums,
        made=list(_made(facts)),
        replayed=list(map(_call_digest, step.calls[:_CALLS])) if step else [],
        results=_results(request, step),
        names_a_tool=any(tool.name in turn.text for tool in request.tools.values()),
        reasoned=bool(facts.delivered.reasoning.strip()),
        replays_reasoning=turn.has_reasoning or without_reasoning(turn.text) != turn.text,
        parallel=request.parallel,
        is_partial=request.is_partial,
        prompt_tokens=facts.reply.prompt_tokens,
        cached_tokens=facts.cached_tokens,
        has_missed_edit=facts.missed_edit is not None,
        is_refused=facts.error is not None and facts.status in (400, 422, 500),
        repeatable=_repeatable(facts),
    )
