"""Readers for calls in markup. It is not XML: values hold raw `<` and `&`, and have no types of their own."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from toolglass_adapters.dialects import pythonic
from toolglass_adapters.dialects.base import GAP, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, loads

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object", str: "string"}
_MAX_SCHEMAS = 64  # references can be circular


def _branches(schema: object, references: References) -> list[JsonObject]:
    """The schema, and all that it refers to or combines."""
    found = [as_object(schema)]
    for one in found:
        if len(found) > _MAX_SCHEMAS:
            break
        if reference := as_text(one.get("$ref")):
            found.append(as_object(references.resolve(reference)))
        found += [branch for key in ("anyOf", "oneOf", "allOf") for branch in as_objects(one.get(key))]
    return found


def _types(root: JsonObject, key: str) -> set[str]:
    types: set[str] = set()
    references = References(root)
    for parent in _branches(root, references):
        declared = as_object(parent.get("properties")).get(key, parent.get("additionalProperties"))
        for schema in _branches(declared, references):
            kind, values = (
                schema.get("type"),
                schema.get("enum", [schema["const"]] if "const" in schema else []),
            )
            types.update(map(as_text, kind if isinstance(kind, list) else [kind]))
            types.update(_JSON_TYPES.get(type(value), "null") for value in values if isinstance(values, list))
    return types - {""}


def _value(text: str) -> Any:
    """Text that is no value stays text, and then breaks the schema."""
    for read in (loads, pythonic.literal):
        try:
            return read(text)
        except ValueError:
            continue
    return text


def _typed(text: str, root: JsonObject, key: str) -> Any:
    types = _types(root, key)
    if "null" in types and text.strip() in ("null", "None"):
        return None
    return text if "string" in types or not types else _value(text)


def _unclosed(name: str, raw: str, subject: str) -> Call:
    return replace(broken(name, raw, f"{subject} is never closed"), lacks_marker=True)


@dataclass(frozen=True, slots=True)
class Tags:
    call: str
    """Its first group is the tool's name."""
    parameter: str
    """Its first group is the key. A second, if it matched, says that the value is a string or is JSON."""
    value_end: str
    call_end: str
    """Empty where the only closer is the outer one, which may be missing."""
    string_mark: str = ""
    """What the second group holds for a string."""
    padding: Literal["none", "paired", "each"] = "none"
    """When a line break at the edge of a value belongs to the markup: only with one at the other, or always.
    """

    def _unpadded(self, text: str) -> str:
        is_paired = text.startswith("\n") and text.endswith("\n")
        is_padded = self.padding == "each" or (self.padding == "paired" and is_paired)
        return text.removeprefix("\n").removesuffix("\n") if is_padded else text

    def _read_one(self, cursor: Cursor, tools: Tools, name: str, start: int) -> Call:
        root, arguments = (tools[name].schema if name in tools else None) or {}, {}
        while opened := cursor.take(GAP + self.parameter):
            key, stated, text = opened[1], opened.lastindex == 2 and opened[2], cursor.until(self.value_end)
            if text is None:
                return _unclosed(name, cursor.text[start:], f"the value of {key}")
            text = self._unpadded(text)
            if not stated:
                arguments[key] = _typed(text, root, key)
            else:
                arguments[key] = text if stated == self.string_mark else _value(text)
        closed = (
            cursor.take(GAP + self.call_end)
            if self.call_end
            else cursor.peek(GAP + ("</" if cursor.cut else r"(?:</|\Z)"))
        )
        if not closed:
            return _unclosed(name, cursor.text[start : cursor.pos], "it")
        return replace(parsed(name, arguments), untyped=not self.string_mark)

    def read(self, cursor: Cursor, tools: Tools) -> list[Call]:
        calls, start = [], cursor.pos
        while head := cursor.take(GAP + self.call):
            calls.append(self._read_one(cursor, tools, head[1], head.start()))
            if not self.call_end or calls[-1].arguments is None:
                break
        return calls or [broken("", cursor.text[start : start + 80], "it names no tool")]
