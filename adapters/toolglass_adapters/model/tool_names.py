"""The names under which tools are filed, and those under which stacks show a namespace's members."""

from collections.abc import Iterable, Mapping

from toolglass_adapters.model.turn import Call, Tool

_JOINERS = (".", "__", "")  # Ollama's, vLLM's, and none after a namespace that ends in its own


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """Tools by their own names. Of two that share one, a namespace's member is `namespace.name`."""
    found: dict[str, Tool] = {}
    for tool in tools:
        other = found.get(tool.name)
        if other is None or other.namespace == tool.namespace:
            found[tool.name] = tool
        elif tool.namespace:
            found[f"{tool.namespace}.{tool.name}"] = tool
        else:
            found[f"{other.namespace}.{other.name}"], found[tool.name] = other, tool
    found.pop("", None)
    return found


def flattened(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """Each member of a namespace, under every name that joins the two."""
    members = [tool for tool in tools.values() if tool.namespace]
    return {f"{tool.namespace}{joiner}{tool.name}": tool for tool in members for joiner in _JOINERS}


def tool_of(call: Call, tools: Mapping[str, Tool]) -> Tool | None:
    """The tool that a harness would find for a call. A namespace's member needs its namespace."""
    tool = (call.namespace and tools.get(f"{call.namespace}.{call.name}")) or tools.get(call.name)
    return tool if tool and tool.name == call.name and tool.namespace in ("", call.namespace) else None


def address(call: Call, tools: Mapping[str, Tool]) -> None:
    """Gives a call that was read from text the name, namespace and kind by which a harness finds its tool."""
    if tool := tools.get(call.name) or flattened(tools).get(call.name):
        call.name, call.namespace = tool.name, tool.namespace
        call.kind = tool.kind if tool.kind in ("custom", "built_in") else call.kind


def key_of(call: Call, tools: Mapping[str, Tool]) -> str:
    """The name under which a call's tool is filed."""
    return joined if (joined := f"{call.namespace}.{call.name}") in tools else call.name
