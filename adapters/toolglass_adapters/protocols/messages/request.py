"""Reads a Messages request into the neutral model."""

from collections.abc import Iterator

from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import Call, Choice, Message, Request, Tool, native_call
from toolglass_adapters.protocols.base import (
    function_tool,
    message_of,
    stop_strings,
    temperature_of,
)
from toolglass_adapters.protocols.built_in_tools import OF_MESSAGES
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_CHOICES: dict[str, Choice] = {"any": "required", "tool": "required", "none": "none"}
_BILLING = "x-anthropic-billing-header:"


def calls_in(blocks: list[JsonObject]) -> list[Call]:
    calls = []
    for block in blocks:
        if (kind := as_text(block.get("type"))).endswith("tool_use"):
            arguments = block.get("partial_json") or block.get("input")
            calls.append(native_call(as_text(block.get("name")), arguments, as_text(block.get("id"))))
            calls[-1].kind = "function" if kind == "tool_use" else "server"
    return calls


def thinking_in(blocks: list[JsonObject]) -> str:
    return "".join(as_text(block.get("thinking")) for block in blocks)


def _messages(message: JsonObject) -> Iterator[Message]:
    role, content = as_text(message.get("role")), message.get("content")
    blocks = as_objects(content)
    if role == "assistant":
        thought = any(block.get("type") in ("thinking", "redacted_thinking") for block in blocks)
        said = message_of(role, [block for block in blocks if "text" in block] or as_text(content))
        said.calls, said.has_reasoning, said.reasoning = calls_in(blocks), thought, thinking_in(blocks)
        yield said
        return
    others = [block for block in blocks if block.get("type") != "tool_result"]
    for block in blocks:
        if block.get("type") == "tool_result":
            result, mark = message_of("tool", block.get("content")), block.get("is_error")
            result.call_id = as_text(block.get("tool_use_id"))
            result.is_error = mark if isinstance(mark, bool) else None
            yield result
    if others or not blocks:
        yield message_of(role, others or as_text(content))


def _system(content: object) -> Message:
    """Claude Code's first block is for Anthropic's servers, and stacks take it out."""
    found = message_of("system", content)
    found.parts = tuple(part for part in found.parts if not part.startswith(_BILLING))
    return found


def _tool(spec: JsonObject) -> Tool:
    if spec.get("type") in (None, "custom"):
        return function_tool(spec, "input_schema")
    name = as_text(spec.get("name") or spec["type"])
    form = next(
        (form for start, form in OF_MESSAGES.items() if as_text(spec["type"]).startswith(start)), None
    )
    return Tool(name, *form, kind="built_in") if form else Tool(name, kind="server")


def read_request(body: JsonObject) -> Request:
    system, choice = _system(body.get("system")), as_object(body.get("tool_choice"))
    messages = [one for message in as_objects(body.get("messages")) for one in _messages(message)]
    return Request(
        model=as_text(body.get("model")) or None,
        messages=[system, *messages] if system.text else messages,
        tools=by_name(map(_tool, as_objects(body.get("tools")))),
        choice=_CHOICES.get(as_text(choice.get("type")), "auto"),
        chosen_tool=as_text(choice.get("name")) or None,
        parallel=choice.get("disable_parallel_tool_use") is not True,
        max_tokens=as_count(body.get("max_tokens")),
        stream=body.get("stream") is True,
        stop=stop_strings(body.get("stop_sequences")),
        format_field="output_config.format" if as_object(body.get("output_config")).get("format") else None,
        temperature=temperature_of(body),
    )
