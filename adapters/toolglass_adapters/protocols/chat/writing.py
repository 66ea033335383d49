"""Writes the neutral model as Chat Completions, the protocol in which stacks can be questioned."""

from toolglass_adapters.model.turn import Call, Message, Request, Tool
from toolglass_adapters.protocols.encoding import arguments_of
from toolglass_adapters.wire.jsonio import JsonObject


def write_tool(tool: Tool) -> JsonObject:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": {key: value for key, value in described.items() if value}}


def _call(call: Call) -> JsonObject:
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments_of(call)},
    }


def write_message(message: Message) -> JsonObject:
    """Only its text, calls and result."""
    written: JsonObject = {"role": message.role, "content": message.text}
    if message.calls:
        written["tool_calls"] = [_call(call) for call in message.calls]
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
    return written


def write_request(request: Request) -> JsonObject:
    named = {"type": "function", "function": {"name": request.chosen_tool}} if request.chosen_tool else None
    body = {
        "model": request.model,
        "messages": [write_message(message) for message in request.messages],
        "tools": [write_tool(tool) for tool in request.tools.values() if not tool.freeform] or None,
        "tool_choice": named or (None if request.choice == "auto" else request.choice),
        "parallel_tool_calls": None if request.parallel else False,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "seed": request.seed,
    }
    return {key: value for key, value in body.items() if value is not None}


def function_spec(name: str, description: str, /, **parameters: JsonObject) -> JsonObject:
    """A tool whose parameters are all required."""
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return write_tool(Tool(name, description, schema))
