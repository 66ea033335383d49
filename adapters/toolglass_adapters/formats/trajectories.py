"""Conversations in OpenAI's message format, tau-bench's among them. Each assistant message is an exchange."""

from typing import Any

from toolglass_adapters.formats.logged import LoggedEpisode, capture, chat_reply
from toolglass_adapters.formats.records import RecordError, label
from toolglass_adapters.formats.unsupported import RECORD_IT
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects

_MESSAGE_KEYS = ("traj", "messages", "trajectory")


def messages_of(record: JsonObject) -> list[Any] | None:
    """A trajectory's messages, or None if the record is no trajectory."""
    return next((record[key] for key in _MESSAGE_KEYS if isinstance(record.get(key), list)), None)


def read_trajectory(record: JsonObject, tools: list[JsonObject], model: str | None) -> LoggedEpisode:
    """A record's own tools and model win over the given ones."""
    messages, offered = messages_of(record) or [], as_objects(record.get("tools")) or tools
    if not all("role" in as_object(message) for message in messages):
        raise RecordError("each of its messages must be an object with a role")
    parts = (part for message in messages for part in as_objects(message.get("content")))
    if any(part.get("type") in ("tool_use", "tool-call", "toolCall") for part in parts):
        raise RecordError(
            f"its calls are parts of the content, and only OpenAI's `tool_calls` are read. {RECORD_IT}"
        )
    if not offered and any(message.get("tool_calls") for message in messages):
        raise RecordError(
            "it has calls but no tools to check them against; give a file of tools, or list them under "
            "`tools`"
        )
    task, trial = label(record, "case") or label(record, "task_id"), label(record, "trial")
    name = label(record, "episode") or label(record, "id") or (f"{task}-{trial}" if task and trial else task)
    captures = [
        capture(
            label(record, "model") or model,
            messages[:position],
            offered,
            chat_reply(message),
            run=record.get("run"),
        )
        for position, message in enumerate(messages)
        if message["role"] == "assistant"
    ]
    return LoggedEpisode(name, captures, record.get("reward"), task)
