"""Turns exchanges and verdicts into the values of table rows, and back. Pure."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeAlias

from toolglass.util import clock
from toolglass.util.text import clip, storable
from toolglass.verdicts import VERSION, RateFacts, Verdict
from toolglass_adapters.model.exchange import BODIES, Exchange
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.wire.jsonio import dumps, loads

Values: TypeAlias = dict[str, Any]

GUARD_COLUMNS = (
    "guard",
    "guard_score",
    "guard_reason",
    "history_turns",
    "history_repeats",
    "history_tool_errors",
)
"""The fields of a `Decision`, and then of its `Signals`."""
_LAST_MESSAGE_CHARS = 2000  # uncapped, an agent that resends one growing message would cost quadratic space
_NAME_CHARS = 300
_WIRE_DEFAULTS: Values = {
    field.name: [] if field.default is MISSING else field.default
    for field in fields(Exchange)
    if field.name not in ("id", "started_us", "observations", *BODIES)
}
_wire_values = attrgetter(*_WIRE_DEFAULTS)


def _text(text: str | None) -> str | None:
    return storable(text) if text else None


def _name(text: str | None) -> str | None:
    return storable(text if len(text) <= _NAME_CHARS else clip(text, _NAME_CHARS)) if text else None


def _both_ends(text: str) -> str:
    half = _LAST_MESSAGE_CHARS // 2
    return text if len(text) <= _LAST_MESSAGE_CHARS else f"{text[:half]} […] {text[-half:]}"


def recorded_values(exchange: Exchange) -> Values:
    """The columns of `exchanges` and `details` that never change."""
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
        "probe": _name(exchange.probe),
        "replay_of": _name(exchange.replay_of),
        "method": storable(exchange.method),
        "path": storable(exchange.path),
        "status": exchange.status,
        "first_byte_ms": exchange.first_byte_ms,
        "duration_ms": exchange.duration_ms,
        "body_state": "none" if exchange.oversize else "redacted" if exchange.redacted else "exact",
        "wire": dumps(wire).decode(),
        "retried": 0,
    }


def exchange_from(exchange_id: str, started_us: int, wire: str, bodies: Values) -> Exchange:
    described = loads(wire)
    for name in ("request_headers", "response_headers"):
        described[name] = [tuple(pair) for pair in described.get(name, [])]
    return Exchange(exchange_id, started_us, **described, **bodies)


@cache
def _rate_values(rate_facts: RateFacts) -> Values:
    return dict(zip(RateFacts._fields, map(int, rate_facts), strict=True))


def verdict_values(verdict: Verdict) -> Values:
    """The columns of `exchanges` and `details` that classifying again may change."""
    facts, diagnosis = verdict.facts, verdict.diagnosis
    request, reply = facts.request, facts.reply
    return {
        "classifier_version": VERSION,
        "protocol": facts.protocol.name if facts.protocol else None,
        "stack": _name(facts.stack_name),
        "stack_version": _name(facts.stack_version),
        "model": _name(request.model),
        "streamed": int(
            (reply.streamed and reply.is_api) or (request.stream and (reply.end_marker or not reply.is_api))
        ),
        "outcome": verdict.outcome,
        "cause": diagnosis.cause,
        "blame": diagnosis.blame,
        "dialect": verdict.dialect,
        "tools_offered": len(request.tools),
        "call_count": len(facts.calls),
        "finish_reason": _name(reply.finish_reason),
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "unchecked": ",".join(verdict.unchecked) or None,
        **_rate_values(verdict.rate_facts),
        "reason": _text(diagnosis.reason),
        "fix": _text(diagnosis.fix),
        "last_message": _text(_both_ends(request.messages[-1].text)) if request.messages else None,
        "content": _text(reply.content),
        "error": _text(facts.error or facts.exchange.error),
    }


def call_rows(verdict: Verdict) -> list[tuple[Any, ...]]:
    return [
        (
            verdict.facts.exchange.id,
            position,
            _name(call.name) or "",
            None if call.arguments is None else dumps(call.arguments).decode(),
            storable(call.raw) if call.arguments is None else None,
            call.source,
            call.dialect,
            int(checked.fault is None),
            _text(checked.problem),
        )
        for position, checked in enumerate(verdict.facts.calls)
        for call in [checked.call]
    ]


def flag_rows(verdict: Verdict) -> list[tuple[Any, ...]]:
    return [(verdict.facts.exchange.id, flag, storable(detail)) for flag, detail in verdict.flags.items()]


def _column(value: object) -> object:
    return storable(value) if isinstance(value, str) else int(value) if isinstance(value, bool) else value


_observation_values = attrgetter(
    *(
        "kind",
        "at_us",
        "applies",
        "text",
        "cut",
        "tokens",
        "outcome",
        "reply",
        "reproduces",
        "forced",
        "probe_id",
    )
)


def observation_rows(exchange: Exchange) -> list[tuple[Any, ...]]:
    return [
        (exchange.id, position, clock.iso(one.at_us), *map(_column, _observation_values(one)))
        for position, one in enumerate(exchange.observations)
    ]


def observation_from(row: Mapping[Any, Any]) -> Observation:
    return Observation(
        **{
            one.name: bool(row[one.name]) if one.type is bool else row[one.name]  # type: ignore[arg-type]
            for one in fields(Observation)
        }
    )
