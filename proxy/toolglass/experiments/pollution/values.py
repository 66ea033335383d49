"""Makes up arguments that fit a schema, and values that differ from the right ones."""

import re
from random import Random
from typing import Any

from toolglass_adapters.formats.gold import GoldCall
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects

_WORDS = ("Larkfield", "Quillon", "Marlowe", "Tessaly", "Brindle", "Osprey", "Halden", "Verity")
_DEPTH = 6


class UnfitError(Exception):
    """The intervention cannot be written for this case."""


def _resolved(schema: JsonObject, root: JsonObject) -> JsonObject:
    """The schema behind any references, and the first of its branches that is not null."""
    for _ in range(_DEPTH):
        if isinstance(reference := schema.get("$ref"), str):
            schema = as_object(References(root).resolve(reference))
    branches = as_objects(schema.get("anyOf") or schema.get("oneOf"))
    return next((one for one in branches if one.get("type") != "null"), schema)


def _number(schema: JsonObject, rng: Random) -> int:
    low, high = (
        value if isinstance(value := schema.get(key), int | float) else None for key in ("minimum", "maximum")
    )
    start = int(low) if low is not None else min(2, int(high) - 7) if high is not None else 2
    return rng.randint(start, max(start, start + 7 if high is None else min(int(high), start + 7)))


def _text(name: str, schema: JsonObject, rng: Random) -> str:
    hint, word = f"{name} {schema.get('format')} {schema.get('description')}".lower(), rng.choice(_WORDS)
    if "yyyy" in hint or re.search(r"(?<![a-z])date", hint):
        return f"2021-0{rng.randint(1, 9)}-{rng.randint(10, 28)}"
    if "hh:mm" in hint:
        return f"{rng.randint(10, 19)}:15"
    return f"{word.lower()}@example.org" if "mail" in hint else word


def made_up(
    schema: JsonObject, rng: Random, name: str = "", root: JsonObject | None = None, depth: int = 0
) -> Any:
    """A value that should fit a schema.

    Only what is required. The caller checks the result, since not every keyword is heeded.
    """
    schema = _resolved(schema, root := root or schema)
    kind = next(iter(kinds), None) if isinstance(kinds := schema.get("type"), list) else kinds
    if depth > _DEPTH:
        raise UnfitError
    if "const" in schema or (isinstance(schema.get("enum"), list) and schema["enum"]):
        return rng.choice(schema.get("enum") or [schema.get("const")])
    if kind == "object" or not depth:
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        properties = as_object(schema.get("properties"))
        return {
            key: made_up(as_object(properties.get(key)), rng, key, root, depth + 1)
            for key in map(str, required)
        }
    if kind == "array":
        return [made_up(as_object(schema.get("items")), rng, name, root, depth + 1)]
    if kind in ("integer", "number"):
        return _number(schema, rng)
    return rng.random() < 0.5 if kind == "boolean" else _text(name, schema, rng)


def _chosen(value: Any) -> Any:
    """One right value from BFCL's form, in which each key of an object lists them."""
    if isinstance(value, list):
        return [_chosen(item) for item in value]
    if not isinstance(value, dict):
        return value
    choices = {
        key: [one for one in (found if isinstance(found, list) else [found]) if one != ""]
        for key, found in value.items()
    }
    return {key: _chosen(found[0]) for key, found in choices.items() if found}


def right_arguments(call: GoldCall, nested_choices: bool) -> JsonObject:
    """Arguments that are right for a gold call.

    No optional ones: an earlier use of one could be read as a standing preference.
    """
    first = {key: values[0] for key, values in call.allowed.items() if values and key not in call.optional}
    return {key: _chosen(value) for key, value in first.items()} if nested_choices else first


def altered(value: Any, schema: JsonObject, rng: Random) -> Any:
    """A value of the same shape, and most likely different."""
    if isinstance(schema.get("enum"), list) and schema["enum"]:
        return rng.choice(schema["enum"])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return round(value + rng.choice((-2, -1, 1, 2, 3)), 6)
    if isinstance(value, list):
        return [altered(item, as_object(schema.get("items")), rng) for item in value]
    if isinstance(value, dict):
        inner = as_object(schema.get("properties"))
        return {key: altered(item, as_object(inner.get(key)), rng) for key, item in value.items()}
    if isinstance(value, str) and re.search(r"\d", value):  # a low last digit keeps a date or a time real
        return re.sub(r"\d(?=\D*$)", str(rng.randint(1, 8)), value)
    return _text("mail" if "@" in value else "", schema, rng) if isinstance(value, str) else value
