"""Every kind of tool and call as a plain function, which is all that a chat template or a hint can show."""

from collections.abc import Mapping
from dataclasses import replace

from toolglass_adapters.model.tool_names import key_of
from toolglass_adapters.model.turn import Call, Tool
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_INPUT = "input"
CUSTOM_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {_INPUT: {"type": "string"}},
    "required": [_INPUT],
}
"""A custom tool takes plain text, which a function takes as its one argument."""


def function_tools(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """The tools that the harness runs. A deferred one waits only if the harness can search for it."""
    can_search = any(tool.kind == "built_in" and tool.name == "tool_search" for tool in tools.values())
    return {
        key: Tool(key, tool.description, tool.schema)
        for key, tool in tools.items()
        if tool.kind != "server" and not (tool.deferred and can_search)
    }


def function_arguments(call: Call) -> Call:
    """A native call, with the arguments that it would have as a function's."""
    return replace(call, arguments={_INPUT: call.raw}) if call.kind == "custom" else call


def function_call(call: Call, tools: Mapping[str, Tool]) -> Call:
    """A call of the history, as a call to the function that stands for its tool."""
    return replace(function_arguments(call), name=key_of(call, tools), kind="function", namespace="")


def custom_input(call: Call) -> str:
    """The text for a custom tool. Other arguments than the one asked for are passed on as JSON."""
    arguments = call.arguments or {}
    is_as_asked = list(arguments) == [_INPUT] and isinstance(arguments[_INPUT], str)
    return str(arguments[_INPUT]) if is_as_asked else dumps(arguments).decode()
