"""Puts a request into the form in which a stack renders its prompt."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from toolglass.channels import hint
from toolglass.channels.incoming import Incoming
from toolglass_adapters.model.as_functions import function_call, function_tools
from toolglass_adapters.model.turn import Message, Request, as_one_turn
from toolglass_adapters.protocols import CHAT, Protocol
from toolglass_adapters.protocols.chat.writing import write_message, write_request
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.wire.jsonio import JsonObject

_SAMPLERS = (
    *("top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("seed", "chat_template_kwargs"),
)


def _refusal(body: JsonObject, request: Request) -> str | None:
    if any(message.media for message in request.messages):
        return "it has an image or another file, which a rendered prompt cannot hold"
    if request.is_partial or body.get("background"):
        return "it relies on a response that the server stores"
    if request.format_field:
        return f"its `{request.format_field}` needs a grammar"
    if request.n > 1:
        return "it asks for several choices"
    return "it asks for log-probabilities" if body.get("logprobs") or body.get("top_logprobs") else None


def _in_template_order(messages: list[Message]) -> Iterator[Message]:
    """Many templates take one system message, at the start, and one message for each turn of the model."""
    for role, run in groupby(enumerate(messages), lambda numbered: numbered[1].role):
        places, parts = zip(*run, strict=True)
        if role == "system":
            yield Message("user" if places[0] else role, "\n\n".join(part.text for part in parts))
        else:
            yield from [as_one_turn(parts)] if role == "assistant" else parts


def _message(message: Message, request: Request) -> JsonObject:
    calls = [function_call(call, request.tools) for call in message.calls if call.kind != "server"]
    keys = ("reasoning_content", "reasoning") if message.reasoning else ()
    return write_message(replace(message, calls=calls)) | dict.fromkeys(keys, message.reasoning)


def _translated(protocol: Protocol, body: JsonObject, request: Request) -> JsonObject:
    plain = write_request(replace(request, messages=[], tools=function_tools(request.tools)))
    settings = {key: body[key] for key in _SAMPLERS if key in body} | protocol.as_chat_settings(body)
    messages = [_message(message, request) for message in _in_template_order(request.messages)]
    return plain | settings | {"messages": messages} | ({"stop": list(request.stop)} if request.stop else {})


def as_chat_request(incoming: Incoming) -> Incoming:
    """One of Chat Completions or /api/chat. Raises RewriteError for what a completion cannot carry."""
    protocol, body, request = incoming.protocol, incoming.parsed, incoming.request
    if why := _refusal(body, request):
        raise RewriteError(why)
    if not protocol.chat_shaped or any(tool.freeform for tool in request.tools.values()):
        protocol, body = CHAT, _translated(protocol, body, request)
    editor = protocol.editor(body)
    # With no grammar to enforce it, it can only be asked for.
    if request.choice != "none" and (instruction := hint.instruction(request)):
        editor.body.pop("tool_choice", None)
        editor.add_instruction(instruction)
    return Incoming.of(protocol, editor.body)
