"""Reads a Chat Completions request into the neutral model."""

from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Message, Request, Tool
from toolglass_adapters.protocols.base import (
    custom_tool,
    function_tool,
    is_json_format,
    message_of,
    stop_strings,
    temperature_of,
    text_of,
)
from toolglass_adapters.protocols.chat.calls import calls_in
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_ROLES = {"developer": "system", "function": "tool"}
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking", "thinking_blocks")
_GRAMMAR_KEYS = ("grammar", "json_schema", "guided_json", "structured_outputs")


def _tool(entry: JsonObject) -> Tool:
    kind = as_text(entry.get("type"))
    if kind == "custom":
        return custom_tool(as_object(entry.get("custom")))
    tool = function_tool(as_object(entry.get("function")) or entry)
    return tool if tool.name or kind in ("", "function") else Tool(kind, kind="server")


def read_message(message: JsonObject) -> Message:
    role, content = as_text(message.get("role")), message.get("content")
    found = message_of(_ROLES.get(role, role), content)
    found.is_developer = role == "developer"
    if images := message.get("images"):
        found.media = message_of(role, images).media
    if role == "assistant":
        found.calls = calls_in(message)
        if any(map(message.get, _REASONING_KEYS)):
            found.has_reasoning = True
            found.reasoning = reasoning_of(message) or as_text(message.get("thinking"))
    else:
        found.call_id = as_text(message.get("tool_call_id"))
    return found


def _name_in(choice: JsonObject) -> str:
    """The tool that a `tool_choice`, or an entry of its list, names."""
    return as_text((as_object(choice.get("function") or choice.get("custom")) or choice).get("name"))


def _read_choice(request: Request, choice: object) -> None:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = as_object(choice.get("allowed_tools")) or choice  # Responses does not nest it
        entries = as_objects(allowed.get("tools"))
        request.allowed_tools = tuple(_name_in(entry) or as_text(entry.get("type")) for entry in entries)
        choice = allowed.get("mode")
    elif isinstance(choice, dict):
        kind = as_text(choice.get("type"))  # one of the API's own tools is chosen by its type
        request.chosen_tool = _name_in(choice) or (kind if kind in request.tools else None)
        choice = "required" if request.chosen_tool else None
    if choice == "none":
        request.choice = "none"
    elif choice in ("required", "any"):
        request.choice = "required"


def _format_field(body: JsonObject) -> str | None:
    if is_json_format(body.get("response_format")):
        return "response_format"
    return next((key for key in _GRAMMAR_KEYS if body.get(key)), None)


def read_request(body: JsonObject) -> Request:
    messages, template = as_objects(body.get("messages")), as_object(body.get("chat_template_kwargs"))
    # SGLang also offers the tools that a system message carries.
    carried = [tool for message in messages if "tools" in message for tool in as_objects(message["tools"])]
    request = Request(
        model=as_text(body.get("model")) or None,
        messages=[read_message(message) for message in messages],
        tools=by_name(map(_tool, [*as_objects(body.get("tools") or body.get("functions")), *carried])),
        parallel=body.get("parallel_tool_calls") is not False,
        n=as_count(body.get("n")) or 1,
        max_tokens=as_count(body.get("max_completion_tokens")) or as_count(body.get("max_tokens")),
        stream=body.get("stream") is True,
        seed=as_count(body.get("seed")),
        stop=stop_strings(body.get("stop")),
        format_field=_format_field(body),
        keeps_reasoning=template.get("preserve_thinking") is True or template.get("clear_thinking") is False,
        has_retired_tools=bool(body.get("functions")) and not body.get("tools"),
        temperature=temperature_of(body),
    )
    _read_choice(request, body.get("tool_choice") or body.get("function_call"))
    return request


def reasoning_of(delta: JsonObject) -> str:
    found = delta.get("reasoning_content") or delta.get("reasoning")
    return text_of(found) if found else ""
