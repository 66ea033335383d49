"""What is kept of a new exchange. It is judged and linked first, so privacy changes no verdict."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from toolglass.config.sections import Privacy, RecordPolicy
from toolglass.episodes.guard import decide, signals_of
from toolglass.recorder.redaction import Redactor
from toolglass.store.db.rows import GUARD_COLUMNS, Values
from toolglass.store.write.exchanges import ExchangeRows, Judge, as_rows, failed_on, judged
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.checks.prompt import EXPLAINED_FLAGS, FLAGS
from toolglass.verdicts.outcomes import OUTCOMES
from toolglass_adapters.model.exchange import BODIES, Exchange, header
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.stacks import KNOWN_ERRORS
from toolglass_adapters.wire.codings import decode_body

MEANINGS = (
    {one.name: one.meaning for one in (*OUTCOMES, *FLAGS)}
    | EXPLAINED_FLAGS
    | {name: f"The server said that {known.signature.because}." for name, known in KNOWN_ERRORS.items()}
)
"""What stands for a reason or a detail that may quote the wire."""
_TEXTS = ("last_message", "content", "error")
_NAMES = ("model", "finish_reason", "stack", "stack_version", "fix")
_SPAN_HEADERS = ("traceparent",)
_GROUP_BYTES = 2**16

log = logging.getLogger(__name__)


@lru_cache(maxsize=8)
def _redactor(kinds: tuple[str, ...], patterns: tuple[str, ...]) -> Redactor:
    return Redactor(kinds, patterns)


def redactor_of(privacy: Privacy) -> Redactor | None:
    return (
        _redactor(tuple(privacy.redact), tuple(privacy.patterns))
        if privacy.redact or privacy.patterns
        else None
    )


def kept_text(text: str, privacy: Privacy) -> str:
    """For text that belongs to no exchange's bodies."""
    try:
        return (
            ""
            if privacy.metadata_only
            else redactor.text(text)
            if (redactor := redactor_of(privacy))
            else text
        )
    except TimeoutError:
        return ""


def kept_observation(one: Observation, privacy: Privacy) -> Observation:
    """One that loses text settles nothing any more: a mark would look like a loss by the stack."""
    texts: dict[str, Any] = {
        name: kept_text(text, privacy) for name in ("text", "reply", "forced") if (text := getattr(one, name))
    }
    changed = replace(one, **texts)
    return one if changed == one else replace(changed, applies=False)


def _guard_values(verdict: Verdict, policy: RecordPolicy) -> Values:
    facts = verdict.facts
    if verdict.outcome == "passthrough" or facts.unreadable or facts.exchange.probe:
        return {}
    signals = signals_of(facts.request.messages)
    outcome = outcome_for_the_guard(verdict.outcome, verdict.rate_facts.delivered)
    found = decide(signals, policy.guard, outcome, verdict.flags, facts.exchange.status)
    return dict(zip(GUARD_COLUMNS, (*found, *signals), strict=True))


def outcome_for_the_guard(outcome: str, delivered: bool) -> str:
    """A call that a channel restored is as good as a native one."""
    return "valid_call" if outcome == "text_call" and delivered else outcome


def _described(exchange: Exchange, redactor: Redactor) -> dict[str, Any]:
    """All its text outside the bodies."""
    found: dict[str, Any] = {}
    for name in (one.name for one in fields(Exchange) if one.name not in ("id", "ending", "replay_of")):
        if isinstance(value := getattr(exchange, name), str):
            found[name] = redactor.text(value)
        elif name.endswith("_headers"):
            found[name] = [(key, redactor.text(text)) for key, text in value]
    return found


def _redacted(exchange: Exchange, redactor: Redactor) -> Exchange:
    changes, sides = (
        _described(exchange, redactor),
        {name: name.replace("body", "headers") for name in BODIES[:2]},
    )
    plain = {
        name: decode_body(getattr(exchange, name), getattr(exchange, sides[name]) if name in sides else [])
        for name in BODIES
    }
    bodies = {name: redactor.body(body) for name, body in plain.items()}
    for name in BODIES if bodies != plain else ():
        if (body := redactor.body(bodies[name], tainted=True)) != plain[name]:
            changes |= {name: body, "redacted": True}
            if side := sides.get(name):
                changes[side] = [
                    pair for pair in changes[side] if pair[0] not in ("content-encoding", "content-length")
                ]
    return replace(exchange, **changes)


def _with_texts_of(item: ExchangeRows, clean: ExchangeRows | None) -> None:
    """Texts are clipped, which would leave half a secret, so they come from judging the redacted bytes."""
    values, cause = item.values, item.values["cause"]
    values |= {name: clean.values[name] if clean else None for name in _TEXTS}
    same_cause = clean and clean.values["cause"] == cause
    values["reason"] = clean.values["reason"] if clean and same_cause else MEANINGS.get(cause)
    details = {flag: detail for _, flag, detail in clean.flags} if clean else {}
    item.flags = [(owner, flag, details.get(flag, MEANINGS[flag])) for owner, flag, _ in item.flags]
    if clean and len(clean.calls) == len(item.calls):
        item.calls = [
            (*new[:7], old[7], None if old[7] else new[8])
            for old, new in zip(item.calls, clean.calls, strict=True)
        ]
    else:  # a name that no tool has is the model's own text
        item.calls = [
            (
                *old[:2],
                old[2] if old[7] or values["outcome"] == "invalid_arguments" else "",
                None,
                None,
                *old[5:8],
                None,
            )
            for old in item.calls
        ]


def _without_text(item: ExchangeRows) -> None:
    exchange = item.exchange
    headers = [pair for pair in exchange.request_headers if pair[0] in _SPAN_HEADERS]
    bodies: dict[str, Any] = dict.fromkeys(BODIES, b"")
    item.exchange = replace(
        exchange,
        request_headers=headers,
        response_headers=[],
        query="",
        error=None,
        observations=[],
        oversize=True,
        **bodies,
    )
    _with_texts_of(item, None)


def _redact(item: ExchangeRows, redactor: Redactor, privacy: Privacy) -> None:
    before = item.exchange
    item.exchange = _redacted(before, redactor)
    item.exchange.observations = [kept_observation(one, privacy) for one in before.observations]
    if item.exchange != before and not privacy.metadata_only:
        _with_texts_of(item, judged(item.exchange))
    item.values |= {name: redactor.text(item.values[name]) for name in _NAMES if item.values[name]}
    item.calls = [(*call[:2], redactor.text(call[2]), *call[3:]) for call in item.calls]


def _made_private(item: ExchangeRows, privacy: Privacy) -> ExchangeRows:
    """What cannot be redacted is kept without its text."""
    if privacy.metadata_only:
        _without_text(item)
    if redactor := redactor_of(privacy):
        try:
            _redact(item, redactor, privacy)
        except Exception as error:
            kind = type(error).__name__
            log.warning("exchange %s is stored without its text: redacting raised %s", item.exchange.id, kind)
            _without_text(item)
    return item


def _judged_together(exchanges: Sequence[Exchange], policy: RecordPolicy, judge: Judge) -> list[ExchangeRows]:
    """One step at a time for all of them, which keeps that step's code in the processor's caches."""
    try:
        verdicts = [judge(exchange) for exchange in exchanges]
        items = [as_rows(verdict) for verdict in verdicts]
        for item, verdict in zip(items, verdicts, strict=True):
            item.values.update(_guard_values(verdict, policy))
    except Exception as error:
        if len(exchanges) == 1:
            return [failed_on(exchanges[0], error)]
        return [item for one in exchanges for item in _judged_together([one], policy, judge)]
    return items


def _small_groups(exchanges: Iterable[Exchange]) -> Iterator[list[Exchange]]:
    """Parsed bodies are large, and a compressed one can be any size."""
    group, size = list[Exchange](), 0
    for exchange in exchanges:
        group.append(exchange)
        size += len(exchange.request_body) + len(exchange.response_body)
        headers = exchange.request_headers + exchange.response_headers
        if size > _GROUP_BYTES or header(headers, "content-encoding"):
            yield group
            group, size = [], 0
    yield group


def all_kept(
    exchanges: Iterable[Exchange], policy: RecordPolicy, judge: Judge = classify
) -> Iterator[ExchangeRows]:
    """Never fails."""
    for group in _small_groups(exchanges):
        for item in _judged_together(group, policy, judge):
            yield _made_private(item, policy.privacy)


def kept(exchange: Exchange, policy: RecordPolicy) -> ExchangeRows:
    return next(all_kept([exchange], policy))
