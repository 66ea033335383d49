"""Capture files: one recorded exchange to a JSON object. docs/reference/formats.md describes the keys."""

import base64
import binascii
import re
from dataclasses import asdict, fields
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from toolglass_adapters.formats.records import RecordError, http_status, label, required
from toolglass_adapters.model.exchange import (
    BODIES,
    Ending,
    Exchange,
    is_base_url,
    mask_echoes,
    may_echo_a_key,
)
from toolglass_adapters.model.observation import Observation, ObservationKind
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.credentials import mask_headers, mask_query, secrets_in
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_ms, as_objects, as_text, dumps

_ORIGIN = re.compile(r"^https?://[^/]*")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST_US = 16**13 - 1  # ids start with thirteen hex digits of time


def _unmasked_headers(record: JsonObject, key: str) -> Headers:
    """An object, or a list of pairs where names repeat."""
    value = record.get(key) or []
    pairs = list(value.items()) if isinstance(value, dict) else value
    if not isinstance(pairs, list) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
        raise RecordError(f"{key} must be an object, or a list of [name, value] pairs")
    return [(str(name).lower(), str(text)) for name, text in pairs]


def _headers(record: JsonObject, key: str) -> Headers:
    return mask_headers(_unmasked_headers(record, key))


def _body(record: JsonObject, key: str) -> bytes:
    value = record.get(key)
    if not isinstance(value, str):
        return b"" if value is None else dumps(value)
    if record.get(f"{key}_encoding") == "base64":
        try:
            return base64.b64decode(value, validate=True)
        except (binascii.Error, ValueError) as error:
            raise RecordError(f"{key} is not base64: {error}") from error
    return value.encode(errors="surrogatepass")


def body_fields(exchange: Exchange) -> JsonObject:
    """The bodies under their keys in a capture: as text, or as base64 where they are not UTF-8."""
    found = {}
    for name in BODIES:
        key, body = "request_raw" if name == "request_body" else name, getattr(exchange, name)
        if not body and name not in BODIES[:2]:
            continue
        try:
            found[key] = body.decode()
        except UnicodeDecodeError:
            found[key], found[f"{key}_encoding"] = base64.b64encode(body).decode(), "base64"
    return found


def _matching(headers: Headers, body: bytes) -> Headers:
    """The headers that fit a body.

    Most recorders save a body already decoded, beside the header that says it was compressed.
    """
    try:
        decode_body(body, headers)
    except UndecodableError:
        return [(name, value) for name, value in headers if name != "content-encoding"]
    return headers


def moment_us(value: Any) -> int:
    """A time in microseconds, from ISO 8601 (UTC unless it says otherwise) or from Unix seconds."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value.strip())
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
        else:
            since = timedelta(seconds=value)
        at_us = since // timedelta(microseconds=1)
    except (ValueError, TypeError, OverflowError):
        at_us = -1
    if not 0 <= at_us <= _LATEST_US:
        raise RecordError(f"started_at {value!r} is not an ISO 8601 time or Unix seconds")
    return at_us


def _status(record: JsonObject, ending: str) -> int | None:
    if ending != "complete" and record.get("status") is None:
        return None
    return http_status(required(record, "status"))


def read_observation(record: JsonObject) -> Observation:
    if record.get("kind") not in get_args(ObservationKind):
        raise RecordError(f"an observation's kind must be one of {', '.join(get_args(ObservationKind))}")
    at_us = record.get("at_us")
    return Observation(
        record["kind"],
        at_us if type(at_us) is int and 0 <= at_us <= _LATEST_US else 0,
        applies=record.get("applies") is True,
        text=as_text(record.get("text")),
        cut=record.get("cut") is True,
        tokens=as_count(record.get("tokens")),
        outcome=label(record, "outcome"),
        reply=as_text(record.get("reply")),
        reproduces=record.get("reproduces") is True,
        forced=as_text(record.get("forced")) or None,
        probe_id=label(record, "probe_id"),
    )


def read_capture(record: JsonObject, fallback_id: str, fallback_us: int) -> Exchange:
    """The fallbacks serve a record that has no `exchange_id` or `started_at` of its own."""
    path, _, query = _ORIGIN.sub("", str(required(record, "path"))).partition("?")
    own = "ending" in record  # it is an export, whose bodies are as they were on the wire
    ending: Any = record.get("ending") or "complete"
    if ending not in get_args(Ending):
        raise RecordError(f"ending {ending!r} is not one of {', '.join(get_args(Ending))}")
    timed = record.get("started_at") not in (None, "")
    started_us = moment_us(record["started_at"]) if timed else fallback_us
    request = _body(record, "request" if record.get("request_raw") is None else "request_raw")
    response = _body(record, "response_body")
    own_id = f"{started_us:013x}{fallback_id[13:]}" if timed else fallback_id
    exchange = Exchange(
        id=label(record, "exchange_id") or own_id,
        started_us=started_us,
        timed=timed and record.get("timed") is not False,
        method=(label(record, "method") or "POST").upper(),
        path=path,
        query=mask_query(query),
        request_headers=_matching(_headers(record, "request_headers"), b"" if own else request),
        request_body=request,
        status=_status(record, ending),
        response_headers=_matching(_headers(record, "response_headers"), b"" if own else response),
        response_body=response,
        ending=ending,
        error=as_text(record.get("error")) or None if own else None,
        own_reply=record.get("own_reply") is True,
        oversize=record.get("oversize") is True,
        redacted=record.get("redacted") is True,
        reconstructed=record.get("reconstructed") is True,
        base_url=base if is_base_url(base := as_text(record.get("base_url"))) else None,
        upstream_url=label(record, "upstream_url"),
        held_credential=label(record, "held_credential"),
        first_byte_ms=as_ms(record.get("first_byte_ms")),
        duration_ms=as_ms(record.get("duration_ms")),
        prefill_ms=as_ms(record.get("prefill_ms")),
        cached_tokens=as_count(record.get("cached_tokens")),
        exit_status=as_count(record.get("exit_status")),
        run=label(record, "run"),
        episode=label(record, "episode"),
        case=label(record, "case"),
        channel=label(record, "channel") or "native",
        traits=[str(trait) for trait in traits] if isinstance(traits := record.get("traits"), list) else [],
        client=label(record, "client"),
        replica=label(record, "replica"),
        harness=label(record, "harness"),
        session=label(record, "session"),
        wrapped=record.get("wrapped") is True,
        via=label(record, "via"),
        has_witness=record.get("has_witness") is True,
        withheld=record.get("withheld") is True,
        repaired=record.get("repaired") is True,
        avoids=label(record, "avoids"),
        sent_request_body=_body(record, "sent_request_body"),
        delivered_response_body=_body(record, "delivered_response_body"),
        upstream=label(record, "upstream"),
        stack=label(record, "stack"),
        stack_version=label(record, "stack_version"),
        model_digest=label(record, "model_digest"),
        template_hash=label(record, "template_hash"),
        probe=label(record, "probe"),
        replay_of=label(record, "replay_of"),
        observations=[read_observation(one) for one in as_objects(record.get("observations"))],
    )
    if may_echo_a_key(
        exchange.status, response, is_generation=protocol_for(exchange.method, path) is not None
    ):
        mask_echoes(exchange, secrets_in(_unmasked_headers(record, "request_headers"), query))
    return exchange


def as_capture(exchange: Exchange) -> JsonObject:
    """All that `read_capture` needs to give the same exchange again."""
    started = _EPOCH + timedelta(microseconds=exchange.started_us)
    apart = ("id", "started_us", "path", "query", "observations", "is_revision", *BODIES)
    return {
        "exchange_id": exchange.id,
        "started_at": started.isoformat(timespec="microseconds"),
        "path": exchange.path + (f"?{exchange.query}" if exchange.query else ""),
        **{one.name: getattr(exchange, one.name) for one in fields(exchange) if one.name not in apart},
        "observations": [asdict(one) for one in exchange.observations],
        **body_fields(exchange),
    }
