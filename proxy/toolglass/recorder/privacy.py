"""Takes secrets, or all text, out of a judged exchange. Judging comes first, so this changes no verdict."""

import logging
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from toolglass.config.sections import Privacy
from toolglass.episodes.toolsets import OfferedTool
from toolglass.recorder.judge import judged
from toolglass.recorder.redaction import Redactor
from toolglass.store.db.rows import CallRow, ExchangeRows
from toolglass.verdicts.causes import meaning_of
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.exchange import BODIES, Exchange
from toolglass_adapters.model.observation import WITNESSED, Observation
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import dumps

_NAMES = ("model", "finish_reason", "stack", "stack_version", "fix", "session")
_SPAN_HEADERS = ("traceparent",)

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


def private_text(text: str, privacy: Privacy) -> str:
    """What may be stored of a text that belongs to no exchange's bodies."""
    if privacy.metadata_only:
        return ""
    redactor = redactor_of(privacy)
    try:
        return redactor.text(text) if redactor else text
    except TimeoutError:
        return ""


def private_observation(one: Observation, privacy: Privacy) -> Observation:
    """What may be stored of an observation.

    One that loses text settles nothing any more: a mark would look like a loss by the stack.
    """
    texts: dict[str, Any] = {
        name: private_text(text, privacy)
        for name in ("text", "reply", "forced")
        if (text := getattr(one, name))
    }
    changed = replace(one, **texts)
    return one if changed == one else replace(changed, applies=False)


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
        is_done = bodies[name] != plain[name]
        if (body := bodies[name] if is_done else redactor.body(plain[name], tainted=True)) != plain[name]:
            changes |= {name: body, "redacted": True}
            if side := sides.get(name):
                changes[side] = [
                    pair for pair in changes[side] if pair[0] not in ("content-encoding", "content-length")
                ]
    return replace(exchange, **changes)


def _without_arguments(call: CallRow) -> CallRow:
    """A call without its text. A name that no tool has is the model's own text too."""
    is_offered = call.valid or call.fault == Outcome.INVALID_ARGUMENTS
    return call._replace(name=call.name if is_offered else "", arguments=None, unparsed=None, problem=None)


def _with_texts_of(item: ExchangeRows, clean: ExchangeRows | None) -> None:
    """Replaces the texts of a verdict with those from judging the redacted bytes, or with none.

    Texts are clipped, so redacting them afterwards could leave half a secret.
    """
    row = item.verdict
    row.last_message = clean.verdict.last_message if clean else None
    row.first_message = clean.verdict.first_message if clean else None
    row.content = clean.verdict.content if clean else None
    row.error = clean.verdict.error if clean else None
    if clean and clean.verdict.cause == row.cause:
        row.reason = clean.verdict.reason
    else:
        row.reason = row.cause and meaning_of(row.cause)
    details = {one.flag: one.detail for one in clean.flags} if clean else {}
    item.flags = [one._replace(detail=details.get(one.flag) or meaning_of(one.flag)) for one in item.flags]
    if clean and len(clean.calls) == len(item.calls):
        item.calls = [
            new._replace(valid=old.valid, fault=old.fault, problem=None if old.valid else new.problem)
            for old, new in zip(item.calls, clean.calls, strict=True)
        ]
    else:
        item.calls = list(map(_without_arguments, item.calls))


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
    item.verdict.said = None
    item.tools = tuple(tool._replace(schema=None) for tool in item.tools)
    _with_texts_of(item, None)


def _quotes_no_secret(item: ExchangeRows, before: Exchange) -> bool:
    """Whether the secrets were all in a part of the request that the verdict's texts do not quote."""
    row, body = item.verdict, item.exchange.request_body
    is_only_the_request = (
        replace(item.exchange, request_body=before.request_body, redacted=before.redacted) == before
    )
    if not is_only_the_request or row.reason or item.flags or any(call.problem for call in item.calls):
        return False
    quoted = [*(row.last_message or "").split(" […] "), (row.first_message or "").removesuffix("…")]
    return all(dumps(text)[1:-1] in body for text in quoted)


@lru_cache(maxsize=32)
def _redacted_tools(tools: tuple[OfferedTool, ...], redactor: Redactor) -> tuple[OfferedTool, ...]:
    return tuple(
        OfferedTool(redactor.text(name), schema and redactor.body(schema.encode()).decode(), tokens)
        for name, schema, tokens in tools
    )


def _redact(item: ExchangeRows, redactor: Redactor, privacy: Privacy) -> None:
    before = item.exchange
    item.exchange = _redacted(before, redactor)
    item.exchange.observations = [private_observation(one, privacy) for one in before.observations]
    if (
        any(one.kind in WITNESSED for one in before.observations)
        and item.exchange.observations != before.observations
    ):
        item.exchange.redacted = True  # or judging it again would lose what the witness showed
    if item.verdict.said:
        item.verdict.said = redactor.text(item.verdict.said)
    if item.exchange != before and not (privacy.metadata_only or _quotes_no_secret(item, before)):
        _with_texts_of(item, judged(item.exchange))
    for name in _NAMES:
        if text := getattr(item.verdict, name):
            setattr(item.verdict, name, redactor.text(text))
    item.calls = [call._replace(name=redactor.text(call.name)) for call in item.calls]
    item.tools = _redacted_tools(item.tools, redactor)


def made_private(item: ExchangeRows, privacy: Privacy) -> ExchangeRows:
    """Applies the privacy settings to an exchange's rows.

    What cannot be redacted is kept without its text.
    """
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
