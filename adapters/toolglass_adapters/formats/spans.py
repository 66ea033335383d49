"""Trace spans as OTLP's JSON, Tempo, Jaeger and the SDK's console exporter write them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

_FAILED = "the span failed"


class TraceSpan(NamedTuple):
    id: str
    parent: str
    attributes: JsonObject
    started_at: object
    error: str


def _batches(record: JsonObject) -> list[JsonObject]:
    inner = as_object(record.get("trace")) or record  # as Tempo's second API wraps them
    return as_objects(inner.get("resourceSpans") or inner.get("batches"))


def _jaeger_traces(record: JsonObject) -> list[JsonObject]:
    return [one for one in as_objects(record.get("data")) or [record] if {"traceID", "spans"} <= one.keys()]


def _is_console_span(record: JsonObject) -> bool:
    return "attributes" in record and "span_id" in as_object(record.get("context"))


def holds_spans(record: JsonObject) -> bool:
    return (
        "resourceSpans" in record
        or _is_console_span(record)
        or bool(_batches(record) or _jaeger_traces(record))
    )


def _plain(value: JsonObject) -> Any:
    """One of OTLP's typed values."""
    if "arrayValue" in value:
        return [_plain(one) for one in as_objects(as_object(value["arrayValue"]).get("values"))]
    if "kvlistValue" in value:
        return _attributes(as_object(value["kvlistValue"]).get("values"))
    found = next(iter(value.values()), None)
    return int(str(found)) if "intValue" in value and re.fullmatch(r"-?\d{1,20}", str(found)) else found


def _attributes(pairs: object) -> JsonObject:
    return {as_text(one.get("key")): _plain(as_object(one.get("value"))) for one in as_objects(pairs)}


def _error(span: JsonObject) -> str:
    status = as_object(span.get("status"))
    has_failed = status.get("code", status.get("status_code")) in (2, "ERROR", "STATUS_CODE_ERROR")
    return as_text(status.get("message") or status.get("description")) or _FAILED if has_failed else ""


def _seconds(time: object, per_second: float) -> float | None:
    return int(str(time)) / per_second if re.fullmatch(r"\d{1,19}", str(time)) else None


def _otlp_span(span: JsonObject) -> TraceSpan:
    ids = as_text(span.get("spanId")), as_text(span.get("parentSpanId"))
    started_at = _seconds(span.get("startTimeUnixNano"), 1e9)
    return TraceSpan(*ids, _attributes(span.get("attributes")), started_at, _error(span))


def _jaeger_span(span: JsonObject) -> TraceSpan:
    tags = {as_text(tag.get("key")): tag.get("value") for tag in as_objects(span.get("tags"))}
    parents = (
        one.get("spanID") for one in as_objects(span.get("references")) if one.get("refType") == "CHILD_OF"
    )
    ids = as_text(span.get("spanID")), as_text(next(parents, None))
    error = as_text(tags.get("otel.status_description")) or _FAILED if tags.get("error") is True else ""
    return TraceSpan(*ids, tags, _seconds(span.get("startTime"), 1e6), error)


def spans_in(record: JsonObject) -> Iterator[TraceSpan]:
    for batch in _batches(record):
        for scope in as_objects(batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans")):
            yield from map(_otlp_span, as_objects(scope.get("spans")))
    for trace in _jaeger_traces(record):
        yield from map(_jaeger_span, as_objects(trace["spans"]))
    if _is_console_span(record):
        ids = as_text(record["context"]["span_id"]), as_text(record.get("parent_id"))
        yield TraceSpan(*ids, as_object(record["attributes"]), record.get("start_time"), _error(record))
