"""Says beforehand whether a schema can be checked in linear time.

The validator is native code, which nothing can interrupt, and a few lines of schema can keep it busy for
ever. So the same walk is made here first, with a budget.
"""

import math
import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from toolglass_adapters.wire.json_schema import References, objects_in
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects

MOST_REFERENCES = 1000
MOST_PATTERNS = 200
LONGEST_BACKTRACKED = 1000
"""The longest text on which a pattern with look-around or back-references is tried."""

_STEPS, _STEPS_A_BYTE = 10_000, 4
_MATCHES, _MATCHES_A_BYTE = 10**8, 100  # a pattern's size times its text's length
_DEEPEST = 2000  # with references followed; the validator recurses
_MOST_COPIED = 200_000
_REPEAT = re.compile(r"\{(?:\d*,)?(\d{1,9}),?\}")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_UNEVALUATED = {"unevaluatedProperties", "unevaluatedItems"}
_FOR_ITEMS = ("items", "additionalItems", "contains", "unevaluatedItems")


def _copied(schema: JsonObject) -> int:
    """Each `not` keeps a copy of all the values under it."""
    waiting: list[tuple[Any, int]] = [(schema, 0)]
    total = 0
    while waiting:
        value, copies = waiting.pop()
        total += copies * (1 + len(value) // 100 if isinstance(value, str) else 1)
        if isinstance(value, dict):
            waiting += ((part, copies + (key == "not")) for key, part in value.items())
        elif isinstance(value, list):
            waiting += zip(value, repeat(copies))
    return total


def _size_of(pattern: str) -> int:
    """An upper bound on a pattern's size.

    At most, with its counted repeats written out. Only those of groups can nest.
    """
    counts = [max(1, int(found)) for found in _REPEAT.findall(pattern)]
    if "){" in pattern:
        return len(pattern) * math.prod(sorted(counts)[-1 - pattern.count("){") :][-20:])
    return len(pattern) + sum(counts)


def _for_parts(schema: JsonObject, value: Any) -> Iterator[tuple[Any, Any]]:
    """Each schema that may be applied to a part of the value, with that part."""
    if isinstance(value, dict):
        named, matched = as_object(schema.get("properties")), as_object(schema.get("patternProperties"))
        for key, part in value.items():
            yield (
                named.get(key, schema.get("additionalProperties", schema.get("unevaluatedProperties"))),
                part,
            )
            for pattern, one in matched.items():
                yield from (({"pattern": pattern}, key), (one, part))
            if "propertyNames" in schema:
                yield schema["propertyNames"], key
    elif isinstance(value, list):
        for key in ("prefixItems", *_FOR_ITEMS):
            if isinstance(inner := schema.get(key), list):
                yield from zip(inner, value, strict=False)
            elif inner is not None:
                yield from ((inner, part) for part in value)


class Cost:
    """What compiling a schema and checking against it may take.

    Wherever it is unsure what a schema does, it counts every possibility.
    """

    def __init__(self, schema: JsonObject) -> None:
        self._schema, objects = schema, list(objects_in(schema))
        self._references = {
            one[key] for one in objects for key in _REFERENCES if isinstance(one.get(key), str)
        }
        patterns = [one["pattern"] for one in objects if isinstance(one.get("pattern"), str)]
        patterns += (key for one in objects for key in as_object(one.get("patternProperties")))
        self._patterns = {pattern: _size_of(pattern) for pattern in set(patterns)}
        self.patterns_size = sum(map(self._patterns.__getitem__, patterns))
        self._resolver = References(schema)
        self._repeats_work = any(_UNEVALUATED.intersection(one) for one in objects)
        self._targets: dict[str, list[Any]] = {}
        self.is_tree = not (self._references or self._repeats_work)
        """Each of its parts then meets each part of a value at most once."""

    def _referred_to(self, schema: JsonObject) -> Iterator[Any]:
        for key in _REFERENCES:
            if isinstance(reference := schema.get(key), str):
                if reference not in self._targets:
                    self._targets[reference] = self._resolver.candidates(reference)
                yield from self._targets[reference]

    def _in_place(self, schema: JsonObject) -> list[Any]:
        """The schemas that apply to the same value."""
        found = [
            *self._referred_to(schema),
            *(schema[key] for key in ("not", "if", "then", "else") if key in schema),
        ]
        for key in ("allOf", "anyOf", "oneOf"):
            found += as_objects(schema.get(key))
        for key in ("dependentSchemas", "dependencies"):
            found += as_object(schema.get(key)).values()
        return found

    def can_compile(self) -> bool:
        if (
            max(len(self._references), len(self._resolver.named)) > MOST_REFERENCES
            or len(self._patterns) > MOST_PATTERNS
            or _copied(self._schema) > _MOST_COPIED
        ):
            return False
        waiting: list[Any] = [self._schema] if self._repeats_work else []
        steps = 0
        while waiting and steps < _STEPS:  # what is under `unevaluated…` is compiled again for it
            if isinstance(part := waiting.pop(), dict):
                inner = [*part.values(), *self._referred_to(part)] * (
                    1 + len(_UNEVALUATED.intersection(part))
                )
            else:
                inner = part if isinstance(part, list) else []
            waiting += inner
            steps += len(inner)
        return not waiting

    def can_check(self, arguments: JsonObject, size: int, *, backtracks: bool) -> bool:
        waiting: list[tuple[Any, Any, int]] = [(self._schema, arguments, 0)]
        left, matches = _STEPS + _STEPS_A_BYTE * size, _MATCHES + _MATCHES_A_BYTE * size
        while waiting and left > 0:
            schema, value, depth = waiting.pop()
            if not isinstance(schema, dict):
                continue
            if isinstance(pattern := schema.get("pattern"), str) and isinstance(value, str):
                matches -= self._patterns[pattern] * len(value)
                if matches < 0 or (backtracks and len(value) > LONGEST_BACKTRACKED):
                    return False
            if depth > _DEEPEST:
                return False
            times = 1 + len(_UNEVALUATED.intersection(schema))
            left -= (
                1
                + sum(len(part) for part in (*schema.values(), value) if isinstance(part, list | str)) // 100
            )
            for pair in chain(zip(self._in_place(schema), repeat(value)), _for_parts(schema, value)):
                waiting += [(*pair, depth + 1)] * times
                if (left := left - times) <= 0:
                    break
        return left > 0
