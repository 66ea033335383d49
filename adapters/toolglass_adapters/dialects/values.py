"""Gives types to values that markup writes as bare text. Only the tool's schema can say what they are."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from toolglass_adapters.dialects import pythonic
from toolglass_adapters.dialects.base import Tools
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, loads

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object", str: "string"}
_MAX_SCHEMAS = 64  # references can be circular


def decoded(text: str) -> Any:
    """Text that is no value stays text, and then breaks the schema."""
    for read in (loads, pythonic.literal):
        try:
            return read(text)
        except ValueError:
            continue
    return text


def _branches(schemas: list[object], references: References) -> list[JsonObject]:
    """The schemas, and all that they refer to or combine."""
    found = [schema for schema in map(as_object, schemas) if schema]
    for one in found:
        if len(found) > _MAX_SCHEMAS:
            break
        if reference := as_text(one.get("$ref")):
            found.append(as_object(references.resolve(reference)))
        found += [branch for key in ("anyOf", "oneOf", "allOf") for branch in as_objects(one.get(key))]
    return found


@dataclass(frozen=True, slots=True)
class Slot:
    """A place in a call's arguments, with every schema that may apply there."""

    schemas: list[JsonObject]
    references: References

    def _inner(self, schemas: list[object]) -> "Slot":
        return Slot(_branches(schemas, self.references), self.references)

    def member(self, key: str) -> "Slot":
        return self._inner(
            [
                as_object(one.get("properties")).get(key, one.get("additionalProperties"))
                for one in self.schemas
            ]
        )

    def item(self, index: int) -> "Slot":
        leading = [as_objects(one.get("prefixItems"))[index : index + 1] for one in self.schemas]
        return self._inner(
            [own[0] if own else one.get("items") for own, one in zip(leading, self.schemas, strict=True)]
        )

    def types(self) -> set[str]:
        types: set[str] = set()
        for schema in self.schemas:
            kind, values = (
                schema.get("type"),
                schema.get("enum", [schema["const"]] if "const" in schema else []),
            )
            types.update(map(as_text, kind if isinstance(kind, list) else [kind]))
            if isinstance(values, list):
                types.update(_JSON_TYPES.get(type(value), "null") for value in values)
            if kind is None and ("items" in schema or "properties" in schema):
                types.add("array" if "items" in schema else "object")
        return types - {""}

    def typed(self, text: str) -> Any:
        types = self.types()
        if "null" in types and text.strip() in ("null", "None"):
            return None
        if types and "string" not in types:
            value = decoded(text)
            is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
            return int(value) if is_whole and "integer" in types and "number" not in types else value
        # Where a list or an object may stand too, the stacks' parsers take JSON for one.
        containers = types - {"string"} if types or not self.schemas else {"array", "object"}
        if containers & {"array", "object"} and text.lstrip().startswith(("[", "{")):
            with suppress(ValueError):
                return value if _JSON_TYPES[type(value := loads(text))] in containers else text
        return text


def arguments_of(name: str, tools: Tools) -> Slot:
    root = (tools[name].schema if name in tools else None) or {}
    references = References(root)
    return Slot(_branches([root], references), references)
