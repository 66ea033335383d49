"""Edits a request of a chat API so that a stack's template shows the model all of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, TypeAlias

from toolglass_adapters.protocols.base import message_of
from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.wire.json_schema import inlined, respelled
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps, load_object

LONG_INTEGER = 2**53
"""Past this, a float cannot hold every integer."""
HistoryRepair: TypeAlias = Literal[
    "developer_as_system", "system_as_user", "join_parts", "text_before_calls", "integers_as_text"
]


@dataclass(frozen=True, slots=True)
class PromptRepairs:
    respelled: frozenset[str] = frozenset()
    """The tools whose references are written out, and whose schemas use only the commonest keywords."""
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By a tool's name, what its description gains because the template leaves it out of the schema."""
    history: frozenset[HistoryRepair] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.respelled or self.notes or self.history)


def is_long_integer(value: object) -> bool:
    return type(value) is int and abs(value) > LONG_INTEGER


def _tool(entry: JsonObject, repairs: PromptRepairs) -> JsonObject:
    function = dict(as_object(entry.get("function")))
    name = as_text(function.get("name"))
    if name in repairs.respelled:
        function["parameters"] = respelled(inlined(as_object(function.get("parameters"))))
    if notes := repairs.notes.get(name):
        lines = [as_text(function.get("description")), "Parameters:", *(f"- {note}" for note in notes)]
        function["description"] = "\n".join(lines).lstrip()
    return entry | {"function": function} if function else entry


def _quoting_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _quoting_integers(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_quoting_integers, value))
    return str(value) if is_long_integer(value) else value


def _call_with_integers_as_text(call: JsonObject) -> JsonObject:
    given = (function := as_object(call.get("function"))).get("arguments")
    arguments = load_object(given) if isinstance(given, str) else given
    if (quoted := _quoting_integers(arguments)) == arguments:
        return call
    return call | {
        "function": function | {"arguments": dumps(quoted).decode() if isinstance(given, str) else quoted}
    }


def _repaired(message: JsonObject, wanted: frozenset[HistoryRepair]) -> Iterator[JsonObject]:
    message, calls = dict(message), as_objects(message.get("tool_calls"))
    if "developer_as_system" in wanted and message.get("role") == "developer":
        message["role"] = "system"
    if "join_parts" in wanted and isinstance(message.get("content"), list):
        read = message_of("", message["content"])
        message["content"] = message["content"] if read.media else "\n".join(read.texts)
    if "integers_as_text" in wanted and calls:
        message["tool_calls"] = list(map(_call_with_integers_as_text, calls))
    if "text_before_calls" in wanted and calls and message_of("", message.get("content")).text.strip():
        yield {"role": "assistant", "content": message["content"]}
        message["content"] = ""
    yield message


def _without_system_messages(editor: ChatEditor) -> Iterator[JsonObject]:
    """Each joins the user's message beside it, since such templates want roles to alternate."""
    for is_spoken, run in groupby(editor.messages, lambda one: one.get("role") in ("system", "user")):
        messages = list(run)
        if is_spoken and any(one["role"] == "system" for one in messages):
            content = editor.joined(*(one.get("content") for one in messages))
            images = [image for one in messages for image in one.get("images") or ()]
            messages = [{"role": "user", "content": content} | ({"images": images} if images else {})]
        yield from messages


def with_repairs(body: JsonObject, repairs: PromptRepairs) -> JsonObject:
    editor = ChatEditor(body)
    if repairs.respelled or repairs.notes:
        editor.body["tools"] = [_tool(entry, repairs) for entry in as_objects(body.get("tools"))]
    if repairs.history:
        editor.body["messages"] = [new for one in editor.messages for new in _repaired(one, repairs.history)]
    if "system_as_user" in repairs.history:
        editor.body["messages"] = list(_without_system_messages(editor))
    return editor.body
