"""Checks a call against the tools that were offered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from toolglass.util.text import clip
from toolglass.verdicts.schemas import UncheckableError, first_violation
from toolglass_adapters.model.turn import Call, Tool
from toolglass_adapters.wire.jsonio import JsonObject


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


def _check_schema(call: Call, arguments: JsonObject, schema: JsonObject) -> CheckedCall:
    try:
        error = first_violation(schema, arguments)
    except UncheckableError:
        return CheckedCall(call, schema_checked=False)
    if error is None:
        return CheckedCall(call)
    where = ".".join(map(str, error.instance_path))
    problem = clip(f"{where}: " * bool(where) + error.message, 300)
    keywords = tuple(map(str, error.evaluation_path))
    return CheckedCall(call, "invalid_arguments", problem, keywords=keywords, path=tuple(error.instance_path))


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
