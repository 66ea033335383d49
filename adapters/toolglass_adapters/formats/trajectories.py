"""Conversations in OpenAI's message format, tau-bench's among them, turned into capture records.

Each assistant message becomes an exchange. The wire is not known, so these are marked as reconstructed.
"""

from collections.abc import Iterator
from typing import Any

from toolglass_adapters.formats.records import RecordError, label
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects

_MESSAGE_KEYS = ("traj", "messages", "trajectory")


def messages_of(record: JsonObject) -> list[Any] | None:
    """A trajectory's messages, or None if the record is no trajectory."""
    return next((record[key] for key in _MESSAGE_KEYS if isinstance(record.get(key), list)), None)


def as_tool(spec: JsonObject) -> JsonObject:
    return spec if "function" in spec else {"type": "function", "function": spec}


def task_of(record: JsonObject) -> str | None:
    return label(record, "case") or label(record, "task_id")


def name_of(record: JsonObject) -> str | None:
    task, trial = task_of(record), label(record, "trial")
    return label(record, "episode") or label(record, "id") or (f"{task}-{trial}" if task and trial else task)


def as_captures(record: JsonObject, tools: list[JsonObject], model: str | None) -> Iterator[JsonObject]:
    """A capture record for each assistant message. A record's own tools and model win over the given ones."""
    messages = messages_of(record) or []
    if not all("role" in as_object(message) for message in messages):
        raise RecordError("each of its messages must be an object with a role")
    offered = [as_tool(spec) for spec in as_objects(record.get("tools")) or tools]
    if not offered and any(message.get("tool_calls") for message in messages):
        raise RecordError(
            "it has calls but no tools to check them against; give a file of tools, or list them under "
            "`tools`"
        )
    request = {"model": label(record, "model") or model, **({"tools": offered} if offered else {})}
    for position, message in enumerate(messages):
        if message["role"] == "assistant":
            choice = {
                "message": message,
                "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
            }
            yield {
                "path": "/v1/chat/completions",
                "request": {**request, "messages": messages[:position]},
                "status": 200,
                "response_body": {"choices": [choice]},
                "run": record.get("run"),
                "case": task_of(record),
                "reconstructed": True,
            }
