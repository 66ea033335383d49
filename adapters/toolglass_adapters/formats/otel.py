"""OpenTelemetry's GenAI spans. Each one that asks a model is an exchange."""

import re
from collections.abc import Iterator

from toolglass_adapters.formats.logged import capture, chat_call, chat_reply, chat_usage, tools_named_in
from toolglass_adapters.formats.records import RecordError
from toolglass_adapters.formats.spans import TraceSpan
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
_TOKENS = (("input", "prompt"), ("output", "completion"), ("cache_read.input", "cache_read_input"))
_RUNS_A_TOOL = "execute_tool"
NO_CONTENT = (
    "its spans hold no messages; record them with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental"
)


def _asks_a_model(span: TraceSpan) -> bool:
    is_embedding = span.attributes.get("llm.request.type") == "embedding"
    return (
        "gen_ai.request.model" in span.attributes and _operation(span) in _ASKS_A_MODEL and not is_embedding
    )


def _operation(span: TraceSpan) -> object:
    return span.attributes.get("gen_ai.operation.name")


def _has_messages(span: TraceSpan) -> bool:
    return any(key.startswith(("gen_ai.input.messages", "gen_ai.prompt.")) for key in span.attributes)


class Requests:
    """Finds one span for each request of a file, though a framework and its SDK may each describe it.

    The innermost that has messages counts. A span is exported when it ends, so those inside it are in
    the same record or an earlier one.
    """

    def __init__(self) -> None:
        self.ran_a_tool = False
        self._parents: dict[str, str] = {}
        self._described: set[str] = set()
        self._around_one: set[str] = set()
        self._empty: list[tuple[int, str]] = []

    def _ancestors(self, span_id: str) -> Iterator[str]:
        seen = set()
        while (span_id := self._parents.get(span_id, "")) and span_id not in seen:
            seen.add(span_id)
            yield span_id

    def among(self, spans: list[TraceSpan], line: int) -> list[tuple[int, TraceSpan]]:
        """Those of one record, oldest first, each with its place among the spans that ask a model."""
        self.ran_a_tool |= any(_operation(span) == _RUNS_A_TOOL for span in spans)
        # What a tool asks of a model is a request of its own.
        self._parents |= {one.id: one.parent for one in spans if one.id and _operation(one) != _RUNS_A_TOOL}
        asking = list(enumerate(filter(_asks_a_model, spans)))
        self._empty += [(line, span.id) for _, span in asking if not _has_messages(span)]
        full = [(place, span) for place, span in asking if _has_messages(span)]
        self._described.update(span.id for _, span in full if span.id)
        for span in spans:
            if span.id in self._described or span.id in self._around_one:
                self._around_one.update(self._ancestors(span.id))
        innermost = [(place, span) for place, span in full if span.id not in self._around_one]
        return sorted(innermost, key=lambda pair: at if isinstance(at := pair[1].started_at, float) else 0)

    def lines_without_messages(self) -> list[int]:
        """Those that have a request which no span describes. It is known only at the file's end."""
        lines = (
            line
            for line, span_id in self._empty
            if span_id not in self._around_one and self._described.isdisjoint(self._ancestors(span_id))
        )
        return list(dict.fromkeys(lines))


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
    # A list, which Jaeger writes as text, or in the older convention one word.
    reasons = str(
        found.get("gen_ai.response.finish_reasons") or found.get("gen_ai.completion.0.finish_reason")
    )
    finish = _FINISHES.get(next(iter(re.findall(r"\w+", reasons)), ""))
    tokens = chat_usage(
        *(
            next((found[key] for kind in kinds if (key := f"gen_ai.usage.{kind}_tokens") in found), None)
            for kinds in _TOKENS
        )
    )
    reply = (
        chat_reply(said[0], finish, tokens)
        if said
        else {"error": {"message": span.error or "the span has no output"}}
    )
    offered = _tools(found) or tools or tools_named_in([*messages, *said])
    more = {"started_at": span.started_at, "session": found.get("gen_ai.conversation.id")}
    return capture(found["gen_ai.request.model"], messages, offered, reply, **more)
