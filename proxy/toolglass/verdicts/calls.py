"""Checks a call against the tools that were offered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from jsonschema_rs import ValidationError

from toolglass.util.text import clip
from toolglass.verdicts.schemas import UncheckableError, first_violation
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.tool_names import flattened, tool_of
from toolglass_adapters.model.turn import Call, Tool
from toolglass_adapters.wire.jsonio import JsonObject


@dataclass(slots=True)
class CheckedCall:
    """A call, and what is wrong with it."""

    call: Call
    fault: Outcome | None = None
    """`malformed_call`, `unknown_tool` or `invalid_arguments`. None for a valid call."""
    problem: str | None = None
    schema_checked: bool = True
    """False when the tool's own schema could not be used, which is not the call's fault."""
    keywords: tuple[str, ...] = ()
    """The way through the schema to the keyword that it breaks."""
    path: tuple[str | int, ...] = ()
    """The way through the arguments to the value that does."""

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def arguments(self) -> JsonObject | None:
        """None if they do not parse."""
        return self.call.arguments


def problem_in(error: ValidationError) -> str:
    where = ".".join(map(str, error.instance_path))
    return clip(f"{where}: {error.message}" if where else error.message, 300)


def _check_schema(call: Call, arguments: JsonObject, schema: JsonObject) -> CheckedCall:
    try:
        error = first_violation(schema, arguments)
    except UncheckableError:
        return CheckedCall(call, schema_checked=False)
    if error is None:
        return CheckedCall(call)
    problem = problem_in(error)
    keywords = tuple(map(str, error.evaluation_path))
    return CheckedCall(
        call, Outcome.INVALID_ARGUMENTS, problem, keywords=keywords, path=tuple(error.instance_path)
    )


def _unknown(call: Call, tools: Mapping[str, Tool]) -> CheckedCall:
    problem = f"no tool named {clip(call.name, 80)!r} was offered"
    if member := tools.get(call.name) or flattened(tools).get(call.name):
        problem += f", only {member.name} with the `namespace` {clip(member.namespace, 80)!r}"
    return CheckedCall(call, Outcome.UNKNOWN_TOOL, problem)


def _with_no_arguments(call: Call, tool: Tool | None, is_cut: bool) -> Call:
    """A native call whose arguments are empty, read as having none where none are needed."""
    if tool is None or not tool.takes_parameters:
        return replace(call, arguments={}, problem=None)
    if is_cut or _check_schema(call, {}, tool.schema or {}).fault:
        return call
    irregular = call.irregular or "its arguments are empty where the protocol wants `{}`"
    return replace(call, arguments={}, problem=None, irregular=irregular)


def is_of_another_kind(call: Call, tools: Mapping[str, Tool]) -> bool:
    """Whether it came as a function's call, which a harness does not take for this tool."""
    tool = tool_of(call, tools)
    return tool is not None and tool.kind in ("custom", "server") and call.kind == "function"


def can_run(call: Call, tools: Mapping[str, Tool]) -> bool:
    """Whether a harness would find the tool of a native call, and take the call."""
    return not is_of_another_kind(call, tools) and check_call(call, tools).fault is None


def check_call(call: Call, tools: Mapping[str, Tool], *, is_cut: bool = False) -> CheckedCall:
    """`is_cut` says that the reply did not end by itself."""
    tool = tool_of(call, tools)
    if not call.name:
        return CheckedCall(call, Outcome.MALFORMED_CALL, call.problem or "it names no tool")
    if call.built_in or (tool and tool.freeform):
        return CheckedCall(
            call if call.arguments is not None else replace(call, arguments={"input": call.raw})
        )
    if call.kind == "custom" and tool is None:
        return _unknown(replace(call, arguments={"input": call.raw}, problem=None), tools)
    if call.arguments is None and call.source == "native" and not call.raw:
        call = _with_no_arguments(call, tool, is_cut)
    if call.arguments is None:
        return CheckedCall(call, Outcome.MALFORMED_CALL, call.problem)
    if tool is None:
        return _unknown(call, tools)
    return _check_schema(call, call.arguments, tool.schema) if tool.schema else CheckedCall(call)
