"""BFCL's rule for whether calls equal their gold, in its Python categories.

Its oddities are kept on purpose, so that the published scores can be reproduced. "" among the right values
means that an argument may be left out.
"""

from collections.abc import Sequence
from typing import Any

from toolglass.analysis.scoring.matching import ParsedCall
from toolglass_adapters.formats.gold import Gold, GoldCall
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_FOLDED = str.maketrans("'", '"', " ,./-_*^")


def _folded(value: Any) -> Any:
    """A value as BFCL compares it. This makes "-1.5" equal "15"."""
    return value.translate(_FOLDED).lower() if isinstance(value, str) else value


def _declared(schema: object) -> type | None:
    return _TYPES.get(as_text(as_object(schema).get("type")))


def _written(choices: list[Any]) -> type | None:
    return next((type(choice) for choice in choices if choice != ""), None)


def _items_fit(items: list[Any], declared: type, choices: list[Any]) -> bool:
    return any(
        not isinstance(choice, list) or all(type(item) in (declared, _written(choice)) for item in items)
        for choice in choices
    )


def _object_fits(value: Any, right: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(right, dict) or not value.keys() <= right.keys():
        return False
    listed = {key: choices if isinstance(choices, list) else [choices] for key, choices in right.items()}
    return all(
        _folded(value[key]) in map(_folded, choices) if key in value else "" in choices
        for key, choices in listed.items()
    )


def _list_fits(value: list[Any], right: Any, of_objects: bool) -> bool:
    if not isinstance(right, list | str) or len(right) != len(value):
        return False
    if of_objects:
        return all(map(_object_fits, value, right))
    return list(map(_folded, value)) == list(map(_folded, right))


def _value_fits(value: Any, schema: object, choices: list[Any]) -> bool:
    declared = _declared(schema)
    if declared is str and type(value) is str and value in choices:  # by far the commonest case
        return True
    written = _written(choices)
    if declared is None:  # a union, which BFCL's own schemas never have
        return _folded(value) in map(_folded, choices)
    items = _declared(as_object(schema).get("items")) if declared is list else None
    if declared is float and type(value) is int and abs(value) < 1e300:
        value = float(value)
    if type(value) not in (declared, written) or (
        items and type(value) is list and not _items_fit(value, items, choices)
    ):
        return False
    if written not in (None, declared):  # the gold stands for a variable, and is compared as it is
        return value in choices
    if declared is dict:
        return any(_object_fits(value, right) for right in choices)
    if declared is list:
        return any(_list_fits(value, right, items is dict) for right in choices)
    return _folded(value) in map(_folded, choices)


def _as_choices(value: Any) -> Any:
    """Plain gold in BFCL's form, which goes one level into objects."""
    if isinstance(value, list):
        return [_as_choices(item) if isinstance(item, dict) else item for item in value]
    return {key: [item] for key, item in value.items()} if isinstance(value, dict) else value


def _choices(gold: Gold, wanted: GoldCall, key: str, schema: object) -> list[Any]:
    choices = wanted.allowed[key]
    if not gold.nested_choices and choices and type(choices[0]) is not str:
        declared = _declared(schema)
        if dict in (declared, _declared(as_object(schema).get("items"))):
            choices = [_as_choices(choice) for choice in choices]
        elif declared is float:
            choices = [float(choice) if type(choice) is int else choice for choice in choices]
    return [*choices, ""] if key in wanted.optional else choices


def _call_fits(made: ParsedCall, wanted: GoldCall, gold: Gold) -> bool:
    if made.name != wanted.name:
        return False
    schema: JsonObject = gold.offered[wanted.name].schema or {}
    properties, given, needed = as_object(schema.get("properties")), made.arguments, schema.get("required")
    if isinstance(needed, list) and not all(as_text(key) in given for key in needed):
        return False
    if not all(key in given or key in wanted.optional for key in wanted.allowed):
        return False
    return all(
        key in properties
        and key in wanted.allowed
        and (
            key in wanted.any
            or _value_fits(value, properties[key], _choices(gold, wanted, key, properties[key]))
        )
        for key, value in given.items()
    )


def matches(calls: Sequence[ParsedCall], gold: Gold) -> bool:
    """Whether calls equal their gold.

    There are as many calls as gold calls. Each gold call takes the first unused call that fits it.
    """
    unused = list(calls)
    for wanted in gold.calls:
        index = next((index for index, made in enumerate(unused) if _call_fits(made, wanted, gold)), None)
        if index is None:
            return False
        del unused[index]
    return True
