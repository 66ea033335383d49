"""OpenTelemetry's GenAI spans, as OTLP's JSON or as the SDK's console exporter writes them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolglass_adapters.formats.logged import capture, chat_call, chat_reply, tools_named_in
from toolglass_adapters.formats.records import RecordError
from toolglass_adapters.wire.jsonio import (
    JsonObject,
    as_object,
    as_objects,
    as_text,
    dumps,
    load_object,
    loads,
)

_ASKS_A_MODEL = ("chat", "generate_content", "text_completion", None)
_FINISHES = {"length": "length", "max_tokens": "length", "content_filter": "content_filter"}
_NUMBERED = re.compile(r"(gen_ai\.prompt|gen_ai\.completion|llm\.request\.functions)\.(\d+)\.(.+)")
NO_CONTENT = (
    "its spans hold no messages; "
    "record them with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
)


class TraceSpan(NamedTuple):
    attributes: JsonObject
    started_at: object
    error: str


def is_otel(record: JsonObject) -> bool:
    return "resourceSpans" in record or (
        "attributes" in record and "span_id" in as_object(record.get("context"))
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
    return (
        as_text(status.get("message") or status.get("description")) or "the span failed" if has_failed else ""
    )


def model_spans(record: JsonObject) -> Iterator[TraceSpan]:
    """Those that ask a model."""
    scopes = (
        one for part in as_objects(record.get("resourceSpans")) for one in as_objects(part.get("scopeSpans"))
    )
    spans = [
        TraceSpan(
            _attributes(span.get("attributes")),
            int(at) / 1e9 if at.isdecimal() and len(at) < 20 else None,
            _error(span),
        )
        for scope in scopes
        for span in as_objects(scope.get("spans"))
        for at in [str(span.get("startTimeUnixNano"))]
    ] or [TraceSpan(as_object(record.get("attributes")), record.get("start_time"), _error(record))]
    for span in spans:
        if (
            "gen_ai.request.model" in span.attributes
            and span.attributes.get("gen_ai.operation.name") in _ASKS_A_MODEL
        ):
            yield span


def _listed(value: object) -> list[JsonObject]:
    """Structured values may come as JSON text."""
    try:
        return as_objects(loads(value) if isinstance(value, str) else value)
    except ValueError as error:
        raise RecordError(
            f"a span's messages are not JSON, perhaps because a limit cut them: {error}"
        ) from error


def _as_chat(message: JsonObject) -> Iterator[JsonObject]:
    parts = as_objects(message.get("parts"))

    def of(kind: str) -> list[JsonObject]:
        return [part for part in parts if part.get("type") == kind]

    for part in of("tool_call_response"):
        result = part.get("response", part.get("result"))
        text = result if isinstance(result, str) else dumps(result).decode()
        yield {"role": "tool", "tool_call_id": part.get("id"), "content": text}
    content, reasoning = (
        "".join(as_text(part.get("content")) for part in of(kind)) for kind in ("text", "reasoning")
    )
    calls = [chat_call(part.get("id"), part.get("name"), part.get("arguments")) for part in of("tool_call")]
    if content or not of("tool_call_response"):
        more = {"reasoning_content": reasoning, "tool_calls": calls}
        yield {"role": message.get("role"), "content": content} | {
            key: one for key, one in more.items() if one
        }


def _numbered(attributes: JsonObject, prefix: str) -> list[JsonObject]:
    """The older convention has an attribute for each field, as in `gen_ai.prompt.0.role`."""
    found: dict[int, JsonObject] = {}
    for key, value in attributes.items():
        if (parts := _NUMBERED.fullmatch(key)) and parts[1] == prefix:
            found.setdefault(int(parts[2][:9]), {})[parts[3]] = value
    return [found[number] for number in sorted(found)]


def _older_message(fields: JsonObject) -> JsonObject:
    prefixes = [key.removesuffix("name") for key in fields if re.fullmatch(r"tool_calls\.\d+\.name", key)]
    calls = [
        chat_call(*(fields.get(prefix + key) for key in ("id", "name", "arguments"))) for prefix in prefixes
    ]
    kept: JsonObject = {key: fields[key] for key in ("content", "tool_call_id") if key in fields}
    return {"role": fields.get("role", "assistant"), **kept, **({"tool_calls": calls} if calls else {})}


def _messages(attributes: JsonObject, key: str, older: str) -> list[JsonObject]:
    newer = [chat for message in _listed(attributes.get(key)) for chat in _as_chat(message)]
    return newer or list(map(_older_message, _numbered(attributes, older)))


def _tools(attributes: JsonObject) -> list[JsonObject]:
    listed = _listed(attributes.get("gen_ai.tool.definitions")) or _numbered(
        attributes, "llm.request.functions"
    )
    specs = [as_object(one.get("function")) or one for one in listed]
    return [
        one | {"parameters": load_object(one["parameters"])}
        if isinstance(one.get("parameters"), str)
        else one
        for one in specs
    ]


def read_span(span: TraceSpan, tools: list[JsonObject]) -> JsonObject:
    """A capture record. Spans have no episodes, so their histories link them."""
    found = span.attributes
    if not (messages := _messages(found, "gen_ai.input.messages", "gen_ai.prompt")):
        raise RecordError(NO_CONTENT)
    if system := _listed(found.get("gen_ai.system_instructions")):
        messages[:0] = _as_chat({"role": "system", "parts": system})
    said = _messages(found, "gen_ai.output.messages", "gen_ai.completion")[:1]
    reasons = found.get("gen_ai.response.finish_reasons")
    finish = _FINISHES.get(as_text(reasons[0])) if reasons and isinstance(reasons, list) else None
    tokens = [found.get(f"gen_ai.usage.{kind}_tokens") for kind in ("input", "output")]
    reply = (
        chat_reply(said[0], finish, tokens)
        if said
        else {"error": {"message": span.error or "the span has no output"}}
    )
    offered = _tools(found) or tools or tools_named_in([*messages, *said])
    more = {"started_at": span.started_at, "session": found.get("gen_ai.conversation.id")}
    return capture(found["gen_ai.request.model"], messages, offered, reply, **more)
