"""Inspect's logs. Each sample is an episode, and each of its model events an exchange."""

import math
from collections.abc import Iterator
from typing import Any

from toolglass_adapters.formats.logged import LoggedEpisode, capture, chat_call, chat_reply, chat_usage
from toolglass_adapters.formats.records import RecordError, label, required_label
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_ATTACHMENTS = ("attachment://", "tc://")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_FINISHES = {"max_tokens": "length", "model_length": "length", "content_filter": "content_filter"}


def is_inspect_log(record: JsonObject) -> bool:
    return "task" in as_object(record.get("eval"))


def is_inspect_sample(record: JsonObject) -> bool:
    return "epoch" in record and (isinstance(record.get("events"), list) or "transcript" in record)


def _attached(value: Any, attachments: JsonObject) -> Any:
    """Long texts are stored once, and referred to."""
    if isinstance(value, str) and value.startswith(_ATTACHMENTS):
        return attachments.get(value.partition("://")[2], value)
    if isinstance(value, dict):
        return {key: _attached(item, attachments) for key, item in value.items()}
    return [_attached(item, attachments) for item in value] if isinstance(value, list) else value


def _as_chat(message: JsonObject) -> JsonObject:
    content, error = message.get("content"), as_text(as_object(message.get("error")).get("message"))
    chat: JsonObject = {
        "role": message.get("role"),
        "content": f"Error: {error}" if error else text_of(content),
    }
    if reasoning := "".join(as_text(part.get("reasoning")) for part in as_objects(content)):
        chat["reasoning_content"] = reasoning
    if calls := as_objects(message.get("tool_calls")):
        # For arguments that did not parse, it keeps only its own error.
        chat["tool_calls"] = [
            chat_call(one.get("id"), one.get("function"), one.get("parse_error") or one.get("arguments"))
            for one in calls
        ]
    return chat | ({"tool_call_id": message["tool_call_id"]} if message.get("tool_call_id") else {})


def _input(event: JsonObject, pool: list[JsonObject]) -> list[JsonObject]:
    """Newer logs keep each message once, and give an event's as ranges."""
    try:
        ranges = [pool[start:end] for start, end in event.get("input_refs") or ()]
    except (TypeError, ValueError) as error:
        raise RecordError("an event's input_refs are not pairs of numbers") from error
    return as_objects(event.get("input")) or [message for part in ranges for message in part]


def _solvers_events(events: list[JsonObject]) -> Iterator[JsonObject]:
    """Its requests, without a scorer's, or those that a tool makes for itself, such as for a summary."""
    in_a_tool = set[str]()
    for event in events:
        kind, span_type = event.get("event"), event.get("type")
        if kind in ("span_begin", "step") and span_type in ("scorers", "scorer"):
            return
        if kind == "span_begin" and (span_type == "tool" or as_text(event.get("parent_id")) in in_a_tool):
            in_a_tool.add(as_text(event.get("id")))
        if kind == "model" and (event.get("tools") or as_text(event.get("span_id")) not in in_a_tool):
            yield event


def _model_events(events: list[JsonObject], model: object) -> list[JsonObject]:
    """Those of the model under test. A task that names only roles has no such model, and all count."""
    asked = list(_solvers_events(events))
    unnamed = [event for event in asked if not event.get("role")]
    return [event for event in unnamed if event.get("model") == model] or unnamed or asked


def _usage(usage: JsonObject) -> JsonObject:
    """Cached tokens are counted apart from the input, except in older logs, whose total shows it."""
    fresh, written, total, read, stored = (
        as_count(usage.get(key))
        for key in (
            *("input_tokens", "output_tokens", "total_tokens"),
            *("input_tokens_cache_read", "input_tokens_cache_write"),
        )
    )
    if fresh is not None and fresh + (written or 0) != total:
        fresh += (read or 0) + (stored or 0)
    return chat_usage(fresh, written, read) if usage else {}


def _capture(event: JsonObject, messages: list[JsonObject], attachments: JsonObject) -> JsonObject:
    output, tools = (_attached(event.get(key), attachments) for key in ("output", "tools"))
    choice, usage = (
        next(iter(as_objects(as_object(output).get("choices"))), {}),
        as_object(as_object(output).get("usage")),
    )
    specs = [
        {key: one.get(key) for key in ("name", "description", "parameters")} for one in as_objects(tools)
    ]
    reply = chat_reply(
        _as_chat(as_object(choice.get("message"))),
        _FINISHES.get(as_text(choice.get("stop_reason"))),
        _usage(usage),
    )
    if error := as_text(event.get("error")) or as_text(as_object(output).get("error")):
        reply = {"error": {"message": error}}
    return capture(
        event.get("model"), messages, specs, reply, started_at=event.get("timestamp"), harness="inspect"
    )


def _reward(sample: JsonObject) -> object:
    """The first scorer's, if that is a grade, a number or a truth value."""
    value = next((as_object(one).get("value") for one in as_object(sample.get("scores")).values()), None)
    if isinstance(value, str):
        return _GRADES.get(value)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def read_sample(sample: JsonObject, evaluation: JsonObject) -> LoggedEpisode:
    """Its id is unique only within its evaluation's task."""
    transcript = as_object(sample.get("transcript"))  # where logs of 2024 have their events
    events = as_objects(sample.get("events") or transcript.get("events"))
    attachments = as_object(sample.get("attachments") or transcript.get("content"))
    task = "/".join(filter(None, (label(evaluation, "task"), required_label(sample, "id"))))
    pool = as_objects(as_object(sample.get("events_data")).get("messages"))
    captures = [
        _capture(event, [_as_chat(_attached(one, attachments)) for one in _input(event, pool)], attachments)
        for event in _model_events(events, evaluation.get("model"))
    ]
    if not events and any(one.get("role") == "assistant" for one in as_objects(sample.get("messages"))):
        raise RecordError("it has the model's messages, but not the events that say what it was asked")
    name, ran_a_tool = (
        f"{task}-{label(sample, 'epoch') or 1}",
        any(one.get("event") == "tool" for one in events),
    )
    return LoggedEpisode(name, captures, _reward(sample), task, ran_a_tool)
