"""Reads a Responses request into the neutral model."""

from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Message, Request
from toolglass_adapters.protocols.base import is_json_format
from toolglass_adapters.protocols.chat import request as chat
from toolglass_adapters.protocols.responses.items import (
    messages_in,
    tools_carried_by,
    tools_in,
)
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

_AS_IN_CHAT = (
    "model",
    "tool_choice",
    "parallel_tool_calls",
    "stream",
    "temperature",
    "stop",
    "chat_template_kwargs",
)
_STORED_ITEMS = ("item_reference", "compaction")


def read_request(body: JsonObject) -> Request:
    request = chat.read_request(
        {key: body.get(key) for key in _AS_IN_CHAT} | {"max_tokens": body.get("max_output_tokens")}
    )
    given, instructions = body.get("input"), as_text(body.get("instructions"))
    items = as_objects(given)
    request.messages = [Message("user", given)] if isinstance(given, str) else messages_in(items)
    if instructions:
        request.messages.insert(0, Message("system", instructions))
    request.tools = by_name([*tools_in(body.get("tools")), *tools_carried_by(items)])
    request.format_field = (
        "text.format" if is_json_format(as_object(body.get("text")).get("format")) else None
    )
    request.previous_id = as_text(body.get("previous_response_id"))
    refers = any(item.get("type") in _STORED_ITEMS for item in items)
    request.is_partial = bool(request.previous_id or body.get("conversation") or refers)
    return request
