"""The parts of a request that a model should be shown, each of which can be looked for in a prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

from toolglass.channels.prompt_repairs import is_long_integer
from toolglass.verdicts.prompt_size import in_prompt
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.model.turn import Message, Request, Tool
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps

BRANCHES = ("oneOf", "anyOf", "allOf")
_KEYWORDS = (
    *("description", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
    *("default", "const", "enum", "additionalProperties"),
)
_STRUCTURE = ("properties", "items", "$ref", "$defs", "definitions", *BRANCHES)
LONG_DIGITS = re.compile(r"\d{16}")
_DEPTH, _MOST_PARTS = 32, 2000


@dataclass(frozen=True, slots=True)
class MessagePart:
    kind: Literal["text", "beside_calls", "reasoning", "call", "value"]
    position: int
    """That of its message, from 1."""
    role: str
    place: str
    text: str
    number: int | None = None
    """The value, if it is a long integer."""

    @property
    def key(self) -> str:
        return f"message {self.position}: {self.place}"


@dataclass(frozen=True, slots=True)
class ToolPart:
    """A tool, or a part of its definition."""

    tool: str
    keyword: str
    """`tool` for all of it, `parameter` for one of those, and otherwise a keyword of its schema."""
    path: tuple[str, ...] = ()
    """The way to it, as a validator takes it. It is empty for the tool and for its own description."""
    place: str = ""
    """The parameter that it belongs to, as in `crew[].name`."""
    value: Any = field(default=None, compare=False)
    holder: JsonObject | None = field(default=None, compare=False)
    """The object of the request's body that has it."""
    is_in_namespace: bool = False

    @property
    def key(self) -> str:
        return f"tool {self.tool}: {'/'.join(self.path) or self.keyword}"

    @property
    def label(self) -> str:
        if self.keyword == "description":
            return f"the description of {self.place}" if self.place else "the description"
        return f"parameter {self.place}" if self.keyword == "parameter" else self.keyword

    @property
    def note(self) -> str:
        """What says the same in a description."""
        if self.keyword == "description":
            return f"{self.place or 'arguments'}: {self.value}"
        named = "" if self.keyword in ("parameter", "$ref") else f"{self.keyword} "
        return f"{self.place or 'arguments'}: {named}{dumps(self.value).decode()}"

    def holds(self, other: "ToolPart") -> bool:
        is_inside = bool(self.path) and other.path[: len(self.path)] == self.path
        return self.tool == other.tool and (self.keyword == "tool" or is_inside)


Part: TypeAlias = MessagePart | ToolPart


def values_in(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Each string and number in a call's arguments, with its place."""
    waiting = [(place, value)]
    while waiting:
        place, value = waiting.pop()
        if isinstance(value, dict):
            waiting += reversed([(f"{place}.{key}", one) for key, one in value.items()])
        elif isinstance(value, list):
            waiting += reversed([(f"{place}[{index}]", one) for index, one in enumerate(value)])
        else:
            yield place, value


def _of_message(position: int, message: Message) -> Iterator[MessagePart]:
    role = "developer" if message.is_developer else message.role
    # Templates drop the reasoning of earlier turns on purpose.
    texts = [
        without_reasoning(one).rpartition("</think>")[2] if role == "assistant" else one
        for one in message.texts
    ]
    for number, text in enumerate(texts, 1):
        place = f"part {number}" if len(texts) > 1 else "the text"
        if text.strip():
            yield MessagePart("beside_calls" if message.calls else "text", position, role, place, text)
    if message.reasoning:
        yield MessagePart("reasoning", position, role, "the reasoning", message.reasoning)
    for number, call in enumerate(message.calls, 1):
        if call.kind == "server":
            continue
        yield MessagePart("call", position, role, f"call {number}", call.name)
        for place, value in islice(values_in(call.arguments, call.name), _MOST_PARTS):
            if isinstance(value, str) or is_long_integer(value):
                long = None if isinstance(value, str) else value
                yield MessagePart("value", position, role, f"{place} in call {number}", str(value), long)


def message_parts(request: Request) -> list[MessagePart]:
    return [part for place, one in enumerate(request.messages, 1) for part in _of_message(place, one)]


def _says_something(keyword: str, value: object) -> bool:
    if keyword == "additionalProperties":
        return value not in (None, True, {})
    return bool(as_text(value).strip()) if keyword == "description" else value is not None


class _Walk(NamedTuple):
    tool: str
    references: References
    takes_every_keyword: bool


def _of_schema(
    walk: _Walk, schema: JsonObject, path: tuple[str, ...], place: str, seen: set[str]
) -> Iterator[ToolPart]:
    tool, references, takes_every_keyword = walk
    inner: list[tuple[Any, tuple[str, ...], str]] = [(schema.get("items"), ("items",), f"{place}[]")]
    for key in [one for one in schema if one not in _STRUCTURE] if takes_every_keyword else _KEYWORDS:
        is_of_the_root = key == "description" and not place  # it repeats the tool's own
        if _says_something(key, schema.get(key)) and not is_of_the_root:
            yield ToolPart(tool, key, (*path, key), place, schema[key], schema)
    reference = as_text(schema.get("$ref"))
    if reference and (target := references.resolve(reference)) is not None:
        yield ToolPart(tool, "$ref", (*path, "$ref"), place, target, schema)
        inner += [(target, ("$ref",), place)] if reference not in seen else []
    elif reference and takes_every_keyword:
        yield ToolPart(tool, "$ref", (*path, "$ref"), place, reference, schema)
    for key in BRANCHES:
        if branches := as_objects(schema.get(key)):
            yield ToolPart(tool, key, (*path, key), place, branches, schema)
            inner += [(one, (key, str(index)), place) for index, one in enumerate(branches)]
    for name, one in (properties := as_object(schema.get("properties"))).items():
        if one is None:
            continue
        own = f"{place}.{name}" if place else name
        yield ToolPart(tool, "parameter", (*path, "properties", name), own, one, properties)
        inner.append((one, ("properties", name), own))
    for one, steps, own in inner:
        if isinstance(one, dict) and len(path) < _DEPTH:
            yield from _of_schema(walk, one, path + steps, own, seen | {reference})


def _of_tool(key: str, tool: Tool, every_keyword: bool) -> list[ToolPart]:
    """Each comes before the parts that it holds."""
    found = [ToolPart(key, "tool", value=tool.description, is_in_namespace=bool(tool.namespace))]
    found += [ToolPart(key, "description", value=tool.description)] if tool.description.strip() else []
    schema = tool.schema or {}
    return [
        *found,
        *islice(
            _of_schema(_Walk(key, References(schema), every_keyword), schema, (), "", set()), _MOST_PARTS
        ),
    ]


def tool_parts(request: Request, *, every_keyword: bool = False) -> dict[str, list[ToolPart]]:
    """By the names under which the request files its tools.

    Without `every_keyword`, only those that can be found by searching a prompt.
    """
    return {
        key: _of_tool(key, tool, every_keyword) for key, tool in request.tools.items() if in_prompt([tool])
    }


def parts_of(request: Request) -> list[Part]:
    tools = tool_parts(request).values() if request.choice != "none" else ()
    return [*message_parts(request), *(part for parts in tools for part in parts)]


def kinds_in(request: Request) -> frozenset[tuple[object, ...]]:
    """The kinds of message in a request. A template treats all messages of one kind alike."""
    return frozenset(
        (
            one.role,
            one.is_developer,
            one.role == "system" and position > 0,
            bool(one.parts),
            min(len(one.calls), 2),
            bool(one.calls and one.text.strip()),
            bool(one.reasoning),
            any(LONG_DIGITS.search(call.raw) for call in one.calls),
        )
        for position, one in enumerate(request.messages)
    )
