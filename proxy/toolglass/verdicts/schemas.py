"""Checks arguments against a JSON Schema. A remote reference is never fetched."""

from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

from toolglass.util.text import one_line, storable
from toolglass.verdicts.schema_cost import Cost
from toolglass_adapters.wire.jsonio import JsonObject, dumps, loads

LARGEST_SCHEMA = 2**20
_SURELY_QUICK = 10**8  # a schema's bytes times the arguments'
_LINEAR, _BACKTRACKING = jsonschema_rs.RegexOptions(), jsonschema_rs.FancyRegexOptions(backtrack_limit=20_000)


class UncheckableError(Exception):
    """The schema is invalid, refers to another document, or would take too long."""


class _Compiled(NamedTuple):
    validator: jsonschema_rs.Validator
    cost: Cost
    backtracks: bool


def _with_nullable(schema: Any) -> Any:
    """The schema, with `nullable` turned into a type.

    OpenAPI's `nullable`, which harnesses write into their schemas, tells the model that null is fine.
    """
    if isinstance(schema, list):
        return [_with_nullable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    found = {
        key: value if key in ("const", "enum") else _with_nullable(value) for key, value in schema.items()
    }
    if found.get("nullable") is True and isinstance(found.get("type"), str) and found["type"] != "null":
        found["type"] = [found["type"], "null"]
    return found


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    if isinstance(value, dict):
        return {storable(key): _without_surrogates(item) for key, item in value.items()}
    return value


@lru_cache(maxsize=512)
def _compiled(schema: bytes) -> _Compiled | None:
    whole = _with_nullable(_without_surrogates(loads(schema)))
    if not (cost := Cost(whole)).can_compile():
        return None
    for candidate in (whole, {key: value for key, value in whole.items() if key != "$schema"}):
        for engine in (_LINEAR, _BACKTRACKING):
            try:
                validator = jsonschema_rs.validator_for(
                    candidate, offline=True, validate_formats=False, pattern_options=engine
                )
            except (ValueError, jsonschema_rs.ReferencingError):
                continue
            return _Compiled(validator, cost, engine is _BACKTRACKING)
    return None


def first_violation(schema: JsonObject, arguments: JsonObject) -> jsonschema_rs.ValidationError | None:
    written = dumps(schema)
    if len(written) > LARGEST_SCHEMA or (compiled := _compiled(written)) is None:
        raise UncheckableError
    (validator, cost, backtracks), size = compiled, len(dumps(arguments))
    is_quick = cost.is_tree and not backtracks and (len(written) + cost.patterns_size) * size < _SURELY_QUICK
    if not is_quick and not cost.can_check(arguments, size, backtracks=backtracks):
        raise UncheckableError
    try:
        try:
            validator.validate(arguments)
        except UnicodeEncodeError:
            validator.validate(_without_surrogates(arguments))
    except jsonschema_rs.ValidationError as error:
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
            raise UncheckableError from None
        return error
    except ValueError:  # nested more deeply than it follows
        raise UncheckableError from None
    return None


def violations(schema: JsonObject, arguments: JsonObject, most: int) -> list[jsonschema_rs.ValidationError]:
    """For arguments in which `first_violation` has found one."""
    compiled = _compiled(dumps(schema))
    return (
        list(islice(compiled.validator.iter_errors(_without_surrogates(arguments)), most)) if compiled else []
    )


@lru_cache(maxsize=512)
def _first_flaw(schema: bytes) -> str | None:
    whole = {key: value for key, value in _without_surrogates(loads(schema)).items() if key != "$schema"}
    try:
        jsonschema_rs.meta.validate(whole)
    except jsonschema_rs.ValidationError as error:
        if jsonschema_rs.meta.is_valid(whole | {"$schema": "http://json-schema.org/draft-07/schema#"}):
            return None
        place, value = ".".join(map(str, error.instance_path)), error.instance
        # A fix outlives the text that `metadata_only` and retention drop, so it quotes no value.
        shown = dumps(value).decode() if value is None or isinstance(value, bool) else "that value"
        return f"JSON Schema does not allow {shown} as `{one_line(place, 120)}`"
    except (ValueError, jsonschema_rs.ReferencingError):  # nested more deeply than it follows
        return None
    return None


def first_flaw(schema: JsonObject) -> str | None:
    """What keeps it from being a JSON Schema."""
    return _first_flaw(written) if len(written := dumps(schema)) <= LARGEST_SCHEMA else None


def is_sound(schema: JsonObject) -> bool:
    """Whether it is a JSON Schema whose patterns compile and whose references lead somewhere."""
    written = dumps(schema)
    return len(written) <= LARGEST_SCHEMA and not first_flaw(schema) and _compiled(written) is not None
