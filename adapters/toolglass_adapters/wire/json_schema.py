"""Follows `$ref` inside one JSON Schema, and writes it out. Nothing is ever fetched."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

from toolglass_adapters.wire.jsonio import JsonObject, as_object

_NAMING_KEYS = ("$id", "$anchor", "$dynamicAnchor")


def objects_in(value: Any) -> Iterator[JsonObject]:
    """Every JSON object in a value, in the order in which they are written."""
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            yield value
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)


def _at_pointer(document: Any, pointer: str) -> Any:
    """What a JSON Pointer from a URL's fragment leads to (RFC 6901), or None."""
    for step in unquote(pointer).split("/")[1:]:
        if not isinstance(document, list):
            document = as_object(document).get(step.replace("~1", "/").replace("~0", "~"))
        elif step.isdecimal() and len(step) < 9 and int(step) < len(document):
            document = document[int(step)]
        else:
            return None
    return document


def _last_name(reference: str) -> str:
    return reference.rstrip("#").rpartition("/")[2].rpartition("#")[2]


class References:
    """The references of one schema: by pointer, by anchor, or by the `$id` of a part."""

    def __init__(self, schema: JsonObject) -> None:
        self._schema = schema

    @cached_property
    def named(self) -> list[tuple[str, JsonObject]]:
        """Each part that has an id or an anchor, with that name."""
        return [
            (_last_name(part[key]), part)
            for part in objects_in(self._schema)
            for key in _NAMING_KEYS
            if isinstance(part.get(key), str)
        ]

    @cached_property
    def _documents(self) -> list[JsonObject]:
        """A part with an `$id` is a document of its own, in which pointers start afresh."""
        parts = islice(objects_in(self._schema), 1, None)
        return [self._schema, *(part for part in parts if isinstance(part.get("$id"), str))]

    def _called(self, reference: str) -> list[Any]:
        return [part for name, part in self.named if name == _last_name(reference)]

    def candidates(self, reference: str) -> list[Any]:
        """All that a validator could take a reference to mean, wherever in the schema it stands."""
        pointer, found = reference.partition("#")[2], self._called(reference)
        if pointer.startswith("/") or not found:
            found += [_at_pointer(document, pointer) for document in self._documents]
        return found

    def resolve(self, reference: str) -> Any:
        """The schema that a reference leads to, or None if that is not inside this one."""
        base, _, fragment = reference.partition("#")
        if fragment and not fragment.startswith("/"):
            return next(iter(self._called(reference)), None)
        document = next(iter(self._called(base)), None) if base else self._schema
        return _at_pointer(document, fragment)


_DEFINITIONS = ("$defs", "definitions")
_NAMED, _LISTED = ("properties", "patternProperties"), ("anyOf", "oneOf", "allOf", "prefixItems")
_MOST_PARTS = 2000


def _mapped(schema: JsonObject, change: Callable[[Any], Any]) -> JsonObject:
    """A schema with each of its own subschemas changed. Values such as defaults are left alone."""
    found = dict(schema)
    for key, value in schema.items():
        if key in (*_NAMED, *_DEFINITIONS) and isinstance(value, dict):
            found[key] = {name: change(one) for name, one in value.items()}
        elif key in (*_LISTED, "items") and isinstance(value, list):
            found[key] = list(map(change, value))
        elif key in ("items", "additionalProperties", "not"):
            found[key] = change(value)
    return found


def inlined(schema: JsonObject) -> JsonObject:
    """The same with each reference written out, unless it leads to itself or the result would be huge."""
    references, room = References(schema), [_MOST_PARTS]

    def written_out(part: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(part, dict):
            return part
        room[0] -= 1
        reference = part.get("$ref")
        can_open = isinstance(reference, str) and reference not in within and room[0] > 0 and len(within) < 16
        target = references.resolve(str(reference)) if can_open else None
        beside = {key: value for key, value in part.items() if key != "$ref"}
        # Where both have a rule of one name, both hold, and one object cannot say so.
        if not isinstance(target, dict) or (target.keys() & beside.keys()) - {
            "description",
            "title",
            "default",
        }:
            return _mapped(part, lambda one: written_out(one, within))
        own = {key: value for key, value in target.items() if key not in _DEFINITIONS}
        return written_out(own | beside, (*within, str(reference)))

    found = as_object(written_out({key: schema[key] for key in schema if key not in _DEFINITIONS}, ("#",)))
    if room[0] <= 0:
        return schema
    still_refers = any("$ref" in part for part in objects_in(found))
    return found | {key: schema[key] for key in _DEFINITIONS if still_refers and key in schema}


def respelled(schema: Any) -> Any:
    """The same in the keywords that most stacks keep: `anyOf` for `oneOf`, and `enum` for `const`."""
    if not isinstance(schema, dict):
        return schema
    found = _mapped(schema, respelled)
    if "oneOf" in found and "anyOf" not in found:
        found["anyOf"] = found.pop("oneOf")
    if "const" in found and "enum" not in found:
        found["enum"] = [found.pop("const")]
    only = found["allOf"][0] if isinstance(found.get("allOf"), list) and len(found["allOf"]) == 1 else None
    if isinstance(only, dict) and not (only.keys() & found.keys()) - {"description", "title"}:
        del found["allOf"]
        return only | found
    return found
