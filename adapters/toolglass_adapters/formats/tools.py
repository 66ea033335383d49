"""Lists of tools, in the shape of any of the four APIs, or of MCP."""

from collections.abc import Iterator

from toolglass_adapters.formats.records import RecordError
from toolglass_adapters.model.as_functions import function_tools
from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Tool
from toolglass_adapters.protocols.base import function_tool
from toolglass_adapters.protocols.chat import request as chat
from toolglass_adapters.protocols.chat.writing import write_tool
from toolglass_adapters.protocols.messages import request as messages
from toolglass_adapters.protocols.responses.items import tools_in
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


def _tools_of(spec: JsonObject) -> list[Tool]:
    kind = as_text(spec.get("type"))
    if "inputSchema" in spec:
        return [function_tool(spec, "inputSchema")]
    if "input_schema" in spec or kind[-8:].isdecimal():  # the API's own tools have a date in their type
        return list(messages.read_request({"tools": [spec]}).tools.values())
    if "custom" in spec:
        return list(chat.read_request({"tools": [spec]}).tools.values())
    return list(tools_in([spec]))


def _specs(record: JsonObject) -> Iterator[object]:
    if "mcpServers" in record:
        raise RecordError("it lists MCP servers, and not tools. Give the command of one of them as `--mcp`")
    listing = as_object(record.get("result")) or record
    is_a_list = "tools" in listing and listing.get("type") != "namespace"
    if is_a_list and not isinstance(listing["tools"], list):
        raise RecordError("tools must be a list")
    yield from listing["tools"] if is_a_list else [record]


def read_tools(record: JsonObject) -> Iterator[JsonObject]:
    """A tool, or those of a request or of MCP's `tools/list`, as functions of Chat Completions.

    Those that only a server can run are left out.
    """
    for spec in map(as_object, _specs(record)):
        function = as_object(spec.get("function")) or spec
        if wrong := [key for key in _SCHEMA_KEYS if not isinstance(function.get(key) or {}, dict)]:
            raise RecordError(f"{wrong[0]} of {as_text(function.get('name'))!r} is not a JSON object")
        if not (tools := _tools_of(spec)) or not all(tool.name for tool in tools):
            raise RecordError("it is not a tool that has a name")
        if function is spec:
            yield from map(write_tool, function_tools(by_name(tools)).values())
        else:
            yield {"type": "function"} | spec
