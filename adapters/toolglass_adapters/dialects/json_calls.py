"""Readers for calls whose payload is JSON. Values are never coerced."""

import re
from contextlib import suppress

from toolglass_adapters.dialects.base import GAP, Form, Reader, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call, native_call, not_json
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, dumps

_NAME_KEYS = ("name", "tool_name", "tool", "function")
_REST_CHARS = 500
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_OTHER_KEYS = ("type", "id", "tool_call_id", "tool_calls")
_NAMED = re.compile(rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["']([^"'\n]{{1,200}})["']""")
_NAMED_WITH_ARGUMENTS = rf"""{_NAMED.pattern}{GAP},{GAP}["'](?:{"|".join(_ARGUMENT_KEYS)})["']"""

OBJECT_OR_ARRAY = rf"(?:\[{GAP})?\{{"
CALL_LIKE = rf"""{OBJECT_OR_ARRAY}{GAP}["'](?:{"|".join(_NAME_KEYS + _ARGUMENT_KEYS + _OTHER_KEYS)})["']"""
"""How an unmarked call starts. Other JSON is passed over without being parsed."""
_TYPE_OR_ID = rf"""["'](?:type|id)["']:{GAP}["'][\w\-]{{1,64}}["'],{GAP}"""
_OPENAI_WRAPPING = rf"""(?:{_TYPE_OR_ID}|["']function["']:{GAP}\{{{GAP}){{0,3}}"""
_CALL_HEAD = OBJECT_OR_ARRAY + GAP + _OPENAI_WRAPPING + _NAMED_WITH_ARGUMENTS


def _name(item: JsonObject) -> str:
    return next((item[key] for key in _NAME_KEYS if as_text(item.get(key))), "")


def _argument_key(item: JsonObject) -> str | None:
    return next((key for key in _ARGUMENT_KEYS if key in item), None)


def _items(value: object) -> list[object]:
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        # A wrapper that says anything else stays text, or that would be lost.
        said = [key for key in value if value[key] and key not in ("tool_calls", "role")]
        value = value if said else value["tool_calls"]
    return value if isinstance(value, list) else [value]


def _unwrapped(value: object) -> JsonObject:
    return as_object(as_object(value).get("function")) or as_object(value)


def _defines_a_tool(value: object) -> bool:
    """It has a description, or a schema where the values belong."""
    item = _unwrapped(value)
    schema = as_object(item.get("parameters"))
    described = "description" in item and "parameters" in item
    return "arguments" not in item and (
        described or (schema.get("type") == "object" and "properties" in schema)
    )


def _call(value: object) -> Call:
    item = as_object(value)
    if function := as_object(item.get("function")):  # OpenAI's own shape, whose arguments are JSON text
        if isinstance(function.get("arguments"), str):
            return native_call(_name(function), function["arguments"])
        item = function
    name, key = _name(item), _argument_key(item)
    if not name:
        return broken("", dumps(value).decode(), "it names no tool")
    if key is None and len(item) == 1:
        return parsed(name, {})
    if key is None or not isinstance(item[key], dict):
        return broken(name, dumps(value).decode(), "it has no arguments object")
    return parsed(name, item[key])


def _broken_at(cursor: Cursor, start: int, name: str, subject: str, error: ValueError) -> Call:
    call = not_json(name, cursor.text[start : cursor.pos], subject, error)
    call.rest = cursor.text[cursor.pos : cursor.pos + _REST_CHARS]
    return call


def read_calls(cursor: Cursor, _tools: Tools) -> list[Call]:
    """One JSON value after a marker: a call, or an array of them."""
    cursor.take(GAP)
    start = cursor.pos
    try:
        return [_call(item) for item in _items(cursor.json())]
    except ValueError as error:
        named = _NAMED.search(cursor.text, start, cursor.pos)
        return [_broken_at(cursor, start, named[1] if named else "", "the call is", error)]


def read_arguments(cursor: Cursor, name: str) -> Call:
    """A call whose name stood outside the JSON."""
    cursor.take(GAP)
    start = cursor.pos
    if not cursor.peek(r"\{"):
        return broken(name, "", "it has no arguments object")
    try:
        return parsed(name, cursor.json())
    except ValueError as error:
        return _broken_at(cursor, start, name, "the arguments are", error)


def closed_by(closer: str, read: Reader) -> Reader:
    """A closer is optional, since it is often a stop token."""

    def read_and_close(cursor: Cursor, tools: Tools) -> list[Call]:
        calls = read(cursor, tools)
        if closer:
            cursor.take(GAP + closer)
        return calls

    return read_and_close


def _read_series(cursor: Cursor, tools: Tools) -> list[Call]:
    calls = read_calls(cursor, tools)
    while calls and calls[-1].arguments is not None and cursor.peek(rf"{GAP}[;,]?{GAP}{CALL_LIKE}"):
        cursor.take(rf"{GAP}[;,]?")
        calls += read_calls(cursor, tools)
    return calls


def wrapped(marker: str, closer: str = "") -> Form:
    """A marker, then JSON calls, then perhaps a closer."""
    return Form(marker, GAP + OBJECT_OR_ARRAY, closed_by(closer, _read_series))


def _is_call_shaped(value: object) -> bool:
    item = _unwrapped(value)
    return bool(_name(item)) and _argument_key(item) is not None and not _defines_a_tool(item)


def _convention(value: object) -> str:
    if isinstance(value, list):
        return "xlam"
    return "llama3_json" if "parameters" in as_object(value) else "bare_json"


def _read_unmarked_value(cursor: Cursor, tools: Tools) -> list[Call]:
    cursor.take(GAP)
    start = cursor.pos
    try:
        value = cursor.json()
    except ValueError as error:
        start_again = Cursor(cursor.text, start, cursor.final)
        head = start_again.peek(_CALL_HEAD)
        cursor.starved |= start_again.starved
        if head is None or head[1] not in tools:
            return []
        call = _broken_at(cursor, start, head[1], "the call is", error)
        call.dialect = "xlam" if head[0][0] == "[" else "llama3_json" if "parameters" in head[0] else None
        return [call]
    items = _items(value)
    if not all(map(_is_call_shaped, items)):
        return []
    calls = [_call(item) for item in items]
    for call in calls:
        call.dialect = _convention(value)
    return calls if any(call.name in tools for call in calls) else []


def read_unmarked(cursor: Cursor, tools: Tools) -> list[Call]:
    """Without a marker, JSON is a call only if it names an offered tool and has arguments."""
    calls = _read_unmarked_value(cursor, tools)
    while calls and calls[-1].arguments is not None and cursor.peek(rf"{GAP}[;,]?{GAP}{CALL_LIKE}"):
        before = cursor.pos
        cursor.take(rf"{GAP}[;,]?")
        more = _read_unmarked_value(cursor, tools)
        if not more or more[-1].arguments is None:
            cursor.pos = before  # the one step back: the value is read again, once, on its own
            break
        calls += more
    return calls


def read_unless_listed(cursor: Cursor, tools: Tools) -> list[Call]:
    """For `<tools>`, which also holds the prompt's definitions when a model quotes them."""
    ahead = Cursor(cursor.text, cursor.pos, cursor.final)
    ahead.take(GAP)
    with suppress(ValueError):
        if any(map(_defines_a_tool, _items(ahead.json()))):
            cursor.pos = ahead.pos
            return []
    return _read_series(cursor, tools)


def read_fenced(cursor: Cursor, tools: Tools) -> list[Call]:
    calls = read_unmarked(cursor, tools)
    for call in calls:
        call.dialect = None
    if calls:
        cursor.take(GAP + "`{3,9}+")
    return calls


def read_keyed(cursor: Cursor, _tools: Tools) -> list[Call]:
    """Calls whose one key is the tool's name."""
    cursor.take(GAP)
    start = cursor.pos
    try:
        items = [as_object(item) for item in _items(cursor.json())]
    except ValueError as error:
        return [_broken_at(cursor, start, "", "the call is", error)]
    return [
        _call({"name": next(iter(item)), "arguments": next(iter(item.values()))} if len(item) == 1 else item)
        for item in items
    ]
