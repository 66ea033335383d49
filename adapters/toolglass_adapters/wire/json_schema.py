"""Follows `$ref` inside one JSON Schema. Nothing is ever fetched."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

from toolglass_adapters.wire.jsonio import JsonObject, as_object

_NAMING_KEYS = ("$id", "$anchor", "$dynamicAnchor")


def objects_in(value: Any) -> Iterator[JsonObject]:
    """Every JSON object in a value, the value itself first."""
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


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
