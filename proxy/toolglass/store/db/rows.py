"""Turns exchanges and verdicts into the values of table rows, and back. Pure."""

from dataclasses import MISSING, dataclass, fields
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from toolglass.episodes.digest import TurnDigest, digest_of, encode_digest
from toolglass.episodes.keys import Keys, belongs_to_an_episode, encode_keys, hashed_history, link_keys
from toolglass.episodes.placement import Node, Placement
from toolglass.episodes.toolsets import OfferedTool, Toolset, toolset_of
from toolglass.util import clock
from toolglass.util.text import clip, storable
from toolglass.verdicts import VERSION, Verdict
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.checks import FLAGS
from toolglass_adapters.harnesses.reading import first_message, session_of
from toolglass_adapters.model.exchange import BODIES, Exchange
from toolglass_adapters.wire.jsonio import dumps, loads

Values: TypeAlias = dict[str, Any]

_LAST_MESSAGE_CHARS = 2000  # uncapped, an agent that resends one growing message would cost quadratic space
_NAME_CHARS = 300
_WIRE_DEFAULTS: Values = {
    field.name: [] if field.default is MISSING else field.default
    for field in fields(Exchange)
    if field.name not in ("id", "started_us", "observations", "is_revision", *BODIES)
}
FROM_OTHER_TURNS: Values = {"accepted": 0, "reread_tokens": None, "reread_for": None}
"""These columns, until comparing turns has filled them in."""
_wire_values = attrgetter(*_WIRE_DEFAULTS)


def _text(text: str | None) -> str | None:
    return storable(text) if text else None


def _name(text: str | None) -> str | None:
    return storable(text if len(text) <= _NAME_CHARS else clip(text, _NAME_CHARS)) if text else None


def _both_ends(text: str) -> str:
    half = _LAST_MESSAGE_CHARS // 2
    return text if len(text) <= _LAST_MESSAGE_CHARS else f"{text[:half]} […] {text[-half:]}"


def _body_state(exchange: Exchange) -> str:
    if exchange.oversize:
        return "none"
    return "redacted" if exchange.redacted else "exact"


def recorded_values(exchange: Exchange) -> Values:
    """The columns of `exchanges` and `details` that no verdict changes."""
    described = zip(_WIRE_DEFAULTS.items(), _wire_values(exchange), strict=True)
    wire = {name: value for (name, default), value in described if value != default}
    return {
        "id": exchange.id,
        "exchange_id": exchange.id,
        "started_at": clock.iso(exchange.started_us),
        "started_us": exchange.started_us,
        "run": _name(exchange.run),
        "episode_name": _name(exchange.episode),
        "case_id": _name(exchange.case),
        "upstream": _name(exchange.upstream),
        "channel": _name(exchange.channel),
        "client": _name(exchange.client),
        "replica": _name(exchange.replica),
        "via": _name(exchange.via),
        "avoids": _name(exchange.avoids),
        "probe": _name(exchange.probe),
        "replay_of": _name(exchange.replay_of),
        "method": storable(exchange.method),
        "path": storable(exchange.path),
        "status": exchange.status,
        "first_byte_ms": exchange.first_byte_ms,
        "duration_ms": exchange.duration_ms,
        "model_digest": _name(exchange.model_digest),
        "template_hash": _name(exchange.template_hash),
        "body_state": _body_state(exchange),
        "wire": dumps(wire).decode(),
        "retried": 0,
        **FROM_OTHER_TURNS,
    }


def exchange_from(exchange_id: str, started_us: int, wire: str, bodies: Values) -> Exchange:
    described = loads(wire)
    for name in ("request_headers", "response_headers"):
        described[name] = [tuple(pair) for pair in described.get(name, [])]
    return Exchange(exchange_id, started_us, **described, **bodies)


@dataclass
class VerdictRow:
    """The columns of `exchanges` and `details` that judging again may change."""

    classifier_version: int
    plugins: str | None
    protocol: str | None
    stack: str | None
    stack_version: str | None
    model: str | None
    streamed: int
    outcome: str
    cause: str | None
    blame: str | None
    dialect: str | None
    tools_offered: int
    call_count: int
    finish_reason: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    prefill_ms: float | None
    toolset: str | None
    seed: int | None
    unchecked: str | None
    counted: int
    produced: int
    rightful: int
    attempted: int
    hidden: int
    delivered: int
    masked: int
    reason: str | None
    fix: str | None
    last_message: str | None
    content: str | None
    error: str | None
    link_keys: str | None
    turn_digest: str | None
    said: str | None
    said_from: str | None
    basis: str
    repaired: int
    harness: str | None
    session: str | None
    purpose: str | None
    first_message: str | None


class GuardRow(NamedTuple):
    """The guard's decision when an exchange was recorded, and what it read in the history."""

    guard: str
    guard_score: float
    guard_reason: str
    history_turns: int
    history_repeats: float
    history_tool_errors: int


class CallRow(NamedTuple):
    """A row of `calls`."""

    exchange_id: str
    position: int
    name: str
    arguments: str | None
    unparsed: str | None
    source: str
    dialect: str | None
    valid: int
    problem: str | None
    fault: str | None
    result: str | None = None


class FlagRow(NamedTuple):
    """A row of `flags`."""

    exchange_id: str
    flag: str
    detail: str
    blame: str | None = None


@dataclass(slots=True)
class ExchangeRows:
    """An exchange and its verdict as rows. It lets go of the parsed request, by far the largest part."""

    exchange: Exchange
    verdict: VerdictRow
    calls: list[CallRow]
    flags: list[FlagRow]
    node: Node | None
    tools: tuple[OfferedTool, ...]
    guard: GuardRow | None = None
    episode_id: str | None = None
    """Known once this process has stored it."""

    @property
    def size(self) -> int:
        """Roughly how much memory it holds."""
        size = len(self.verdict.content or "") + len(self.verdict.error or "")
        for call in self.calls:
            size += 200 + len(call.arguments or call.unparsed or "")
        for one in self.exchange.observations:
            size += len(one.text)
        return size + len(self.exchange.request_body) + len(self.exchange.response_body)


def code(value: str | None) -> str | None:
    """A code as plain text, which is how profiles hash it."""
    return None if value is None else str(value)


def _verdict_row(
    verdict: Verdict, toolset: Toolset, keys: Keys | None, digest: TurnDigest | None
) -> VerdictRow:
    facts, diagnosis, rate_facts = verdict.facts, verdict.diagnosis, verdict.rate_facts
    request, reply = facts.request, facts.reply
    streamed = (reply.streamed and reply.is_api) or (
        request.stream and (reply.end_marker or not reply.is_api)
    )
    return VerdictRow(
        classifier_version=VERSION,
        plugins=",".join(verdict.plugins) or None,
        protocol=facts.protocol.name if facts.protocol else None,
        stack=_name(facts.stack_name),
        stack_version=_name(facts.stack_version),
        model=_name(request.model),
        streamed=int(streamed),
        outcome=str(verdict.outcome),
        cause=code(diagnosis.cause),
        blame=code(diagnosis.blame),
        dialect=verdict.dialect,
        tools_offered=len(request.tools),
        call_count=len(facts.calls),
        finish_reason=_name(reply.finish_reason),
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        cached_tokens=facts.cached_tokens,
        prefill_ms=reply.prefill_ms if facts.exchange.prefill_ms is None else facts.exchange.prefill_ms,
        toolset=toolset.id if toolset.tools else None,
        seed=request.seed,
        unchecked=",".join(verdict.unchecked) or None,
        counted=int(rate_facts.counted),
        produced=int(rate_facts.produced),
        rightful=int(rate_facts.rightful),
        attempted=int(rate_facts.attempted),
        hidden=int(rate_facts.hidden),
        delivered=int(rate_facts.delivered),
        masked=int(rate_facts.masked),
        reason=_text(diagnosis.reason),
        fix=_text(diagnosis.fix),
        last_message=_text(_both_ends(request.messages[-1].text)) if request.messages else None,
        content=_text(reply.content),
        error=_text(facts.error or facts.exchange.error),
        link_keys=encode_keys(keys) if keys else None,
        turn_digest=encode_digest(digest) if digest else None,
        said=None if verdict.said is None else storable(verdict.said),
        said_from=verdict.said_from,
        basis=verdict.basis,
        repaired=int(verdict.repaired),
        harness=_name(facts.harness.name if facts.harness else facts.exchange.harness),
        session=_name(session_of(facts.harness, facts.exchange.request_headers) or facts.exchange.session),
        purpose=facts.purpose if facts.protocol else None,
        first_message=_name(first_message(facts.harness, request.messages)),
    )


def _call_row(exchange_id: str, position: int, checked: CheckedCall) -> CallRow:
    call = checked.call
    return CallRow(
        exchange_id,
        position,
        _name(call.name) or "",
        None if call.arguments is None else dumps(call.arguments).decode(),
        storable(call.raw) if call.arguments is None else None,
        call.source,
        call.dialect,
        int(checked.fault is None),
        _text(checked.problem),
        code(checked.fault),
    )


def _flag_row(verdict: Verdict, flag: str) -> FlagRow:
    party = FLAGS[flag].party_in(verdict.facts, verdict.outcome)
    return FlagRow(verdict.facts.exchange.id, str(flag), storable(verdict.flags[flag]), code(party))


def as_rows(verdict: Verdict) -> ExchangeRows:
    exchange, keys, digest = verdict.facts.exchange, None, None
    toolset = toolset_of(verdict.facts.request)
    if belongs_to_an_episode(verdict):
        history = hashed_history(verdict.facts.request.messages)
        keys, digest = link_keys(verdict, history), digest_of(verdict.facts, history, toolset)
    return ExchangeRows(
        exchange,
        _verdict_row(verdict, toolset, keys, digest),
        [_call_row(exchange.id, position, checked) for position, checked in enumerate(verdict.calls)],
        [_flag_row(verdict, flag) for flag in verdict.flags],
        Node(exchange.id, exchange.started_us, keys, Placement(exchange.id)) if keys else None,
        toolset.tools,
    )
