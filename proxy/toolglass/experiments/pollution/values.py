"""Makes up arguments that fit a schema, and values that differ from the right ones."""

import re
from random import Random
from typing import Any

from toolglass.experiments.own_tools.values import WORDS, drawn_arguments
from toolglass_adapters.formats.gold import GoldCall
from toolglass_adapters.wire.jsonio import JsonObject, as_object


class UnfitError(Exception):
    """The intervention cannot be written for this case."""


def made_up(schema: JsonObject, rng: Random) -> JsonObject:
    """The required arguments of a valid call."""
    if (arguments := drawn_arguments(schema, rng)) is None:
        raise UnfitError
    return arguments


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
    if not isinstance(value, str):
        return value
    return rng.choice(WORDS) + ("@example.org" if "@" in value else "")
