"""Reads the tools and items of the Responses API, which requests and replies share."""

from collections.abc import Iterator

from toolglass_adapters.model.turn import Call, Message, Tool, ToolKind, native_call
from toolglass_adapters.protocols.base import custom_tool, function_tool, message_of, text_of
from toolglass_adapters.protocols.built_in_tools import OF_RESPONSES
from toolglass_adapters.protocols.chat.calls import OBJECT_ARGUMENTS
from toolglass_adapters.protocols.chat.request import read_message
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps

CARRY_TOOLS = ("additional_tools", "tool_search_output")
_DEFAULT_NAMESPACE = "functions"
_APPROVAL = "mcp_approval_request"


def kind_of(item: JsonObject) -> str:
    return as_text(item.get("type")) or "message"


def is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind == _APPROVAL


def is_result(kind: str) -> bool:
    return kind.endswith("_call_output") or kind == "tool_search_output"


def _who_runs(name: str, spec: JsonObject) -> ToolKind:
    """The kind of one of the API's own tools, from its definition or from a call to it."""
    is_hosted = as_text(as_object(spec.get("environment")).get("type")).startswith("container")
    in_harness = (name in OF_RESPONSES and not is_hosted) or spec.get("execution") == "client"
    return "built_in" if in_harness else "server"


def _tool(spec: JsonObject) -> Tool:
    kind = as_text(spec.get("type")) or "function"
    if kind == "custom":
        return custom_tool(spec)
    tool = function_tool(as_object(spec.get("function")) or spec)
    if kind != "function":
        tool.name, tool.kind = tool.name or kind, _who_runs(kind, spec)
        tool.description, tool.schema = OF_RESPONSES.get(kind) or (tool.description, tool.schema)
    return tool


def tools_in(specs: object) -> Iterator[Tool]:
    for spec in as_objects(specs):
        if spec.get("type") != "namespace":
            yield _tool(spec)
            continue
        for tool in map(_tool, as_objects(spec.get("tools"))):
            tool.namespace = "" if spec.get("name") == _DEFAULT_NAMESPACE else as_text(spec.get("name"))
            tool.deferred |= spec.get("defer_loading") is True
            yield tool


def tools_carried_by(items: list[JsonObject]) -> Iterator[Tool]:
    has_begun = False
    for item in items:
        has_begun |= item.get("role") == "user"
        if (kind := item.get("type")) in CARRY_TOOLS:
            for tool in tools_in(item.get("tools")):
                tool.is_loaded_later = has_begun
                tool.deferred &= kind != "tool_search_output"
                yield tool


def _call(item: JsonObject, kind: str) -> Call:
    name, call_id = as_text(item.get("name")), as_text(item.get("call_id"))
    arguments = item.get("arguments") or item.get("input") or item.get("action") or item.get("operation")
    call = native_call(name, arguments, call_id)
    call.namespace = as_text(item.get("namespace"))
    if kind == "custom_tool_call":
        call.kind = "custom"
    elif kind != "function_call":
        own = kind.removesuffix("_call")
        call.name, call.kind = name or own, _who_runs(own, item)
    elif not call_id:
        call.irregular = "it has no call_id"
    elif isinstance(arguments, dict):
        call.irregular = OBJECT_ARGUMENTS
    return call


def calls_in(items: list[JsonObject]) -> list[Call]:
    return [_call(item, kind) for item in items if is_call(kind := kind_of(item))]


def content_in(items: list[JsonObject]) -> str:
    contents = [item.get("content") for item in items if kind_of(item) == "message"]
    return "".join(
        text_of(one) + "".join(as_text(p.get("refusal")) for p in as_objects(one)) for one in contents
    )


def reasoning_in(items: list[JsonObject]) -> str:
    found = (item.get("content") or item.get("summary") for item in items if kind_of(item) == "reasoning")
    return "".join(map(text_of, found))


def result_content(item: JsonObject) -> object:
    """A result as a message's content. The API's own tools have forms of their own."""
    output = item.get("output")
    if kind_of(item) == "tool_search_output":
        return "Loaded: " + ", ".join(tool.name for tool in tools_in(item.get("tools")))
    if "image_url" in as_object(output):
        return [{"type": "input_image", "image_url": as_object(output)["image_url"]}]
    is_content = isinstance(output, str | list) and all("type" in part for part in as_objects(output))
    return output if is_content or output is None else dumps(output).decode()


def _result(item: JsonObject) -> Message:
    output, content = item.get("output"), result_content(item)
    result = message_of("tool", content)
    result.call_id = as_text(item.get("call_id"))
    outcomes = [as_object(part.get("outcome")) for part in as_objects(output)]  # of a shell's commands
    if item.get("status") == "failed" or any(
        one.get("exit_code") or one.get("type") == "timeout" for one in outcomes
    ):
        result.is_error = True
    return result


def messages_in(items: list[JsonObject]) -> list[Message]:
    messages: list[Message] = []
    reasoning: list[JsonObject] = []
    for item in items:
        kind = kind_of(item)
        if is_result(kind):
            if item.get("execution") != "server":
                messages.append(_result(item))
        elif is_call(kind):
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            messages[-1].calls.append(_call(item, kind))
        elif kind == "message":
            messages.append(read_message(item))
        if reasoning and messages and messages[-1].role == "assistant" and kind != "reasoning":
            messages[-1].has_reasoning, messages[-1].reasoning = True, reasoning_in(reasoning)
        reasoning = [*reasoning, item] if kind == "reasoning" else []
    return messages
