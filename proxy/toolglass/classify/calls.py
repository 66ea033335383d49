"""Checks a call against the tools that were offered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import jsonschema_rs

from toolglass.text import clip, storable
from toolglass_adapters.jsonio import JsonObject, dumps, loads
from toolglass_adapters.turn import Call, Tool


@dataclass(slots=True)
class CheckedCall:
    call: Call
    fault: Literal["malformed_call", "unknown_tool", "invalid_arguments"] | None = None
    problem: str | None = None
    schema_checked: bool = True
    """False when the tool's own schema could not be used, which is not the call's fault."""
    keywords: tuple[str, ...] = ()
    """The way through the schema to the keyword that it breaks."""
    path: tuple[str | int, ...] = ()
    """The way through the arguments to the value that does."""


@lru_cache(maxsize=512)
def _validator(schema: bytes) -> jsonschema_rs.Validator | None:
    """None for a schema that is invalid or refers to another document, which is never fetched."""
    whole = _with_nullable(_without_surrogates(loads(schema)))
    for candidate in (whole, {key: value for key, value in whole.items() if key != "$schema"}):
        try:
            return jsonschema_rs.validator_for(candidate, offline=True, validate_formats=False)
        except (ValueError, jsonschema_rs.ReferencingError):
            continue
    return None


def _with_nullable(schema: Any) -> Any:
    """OpenAPI's `nullable`, which harnesses write into their schemas, tells the model that null is fine."""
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


def _check_schema(call: Call, arguments: JsonObject, schema: JsonObject) -> CheckedCall:
    validator = _validator(dumps(schema))
    if validator is None:
        return CheckedCall(call, schema_checked=False)
    try:
        if validator.is_valid(arguments):
            return CheckedCall(call)
        errors = list(validator.iter_errors(arguments))
    except UnicodeEncodeError:
        errors = list(validator.iter_errors(_without_surrogates(arguments)))
    for error in errors:
        if not isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
            where = ".".join(map(str, error.instance_path))
            problem = clip(f"{where}: " * bool(where) + error.message, 300)
            keywords = tuple(map(str, error.evaluation_path))
            return CheckedCall(
                call, "invalid_arguments", problem, keywords=keywords, path=tuple(error.instance_path)
            )
    return CheckedCall(call, schema_checked=not errors)


def check_call(call: Call, tools: Mapping[str, Tool]) -> CheckedCall:
    tool = tools.get(call.name)
    if not call.name:
        return CheckedCall(call, "malformed_call", call.problem or "it names no tool")
    if call.built_in or (tool and tool.freeform):
        return CheckedCall(
            call if call.arguments is not None else replace(call, arguments={"input": call.raw})
        )
    left_empty = call.arguments is None and call.source == "native" and not call.raw
    if left_empty and (tool is None or not tool.takes_parameters):
        call = replace(call, arguments={}, problem=None)
    if call.arguments is None:
        return CheckedCall(call, "malformed_call", call.problem)
    if tool is None:
        return CheckedCall(call, "unknown_tool", f"no tool named {clip(call.name, 80)!r} was offered")
    return _check_schema(call, call.arguments, tool.schema) if tool.schema else CheckedCall(call)
