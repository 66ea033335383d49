"""Puts a request into the form in which a stack renders its prompt."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from toolglass.channels import hint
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


class ChatRequest(NamedTuple):
    """A request of Chat Completions or /api/chat."""

    protocol: Protocol
    body: JsonObject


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


def as_chat_request(protocol: Protocol, body: JsonObject, request: Request) -> ChatRequest:
    """Raises RewriteError for what a completion cannot carry."""
    if why := _refusal(body, request):
        raise RewriteError(why)
    if protocol.chat_shaped and not any(tool.freeform for tool in request.tools.values()):
        chat = ChatRequest(protocol, body)
    else:
        chat = ChatRequest(CHAT, _translated(protocol, body, request))
    # With no grammar to enforce it, it can only be asked for.
    if request.choice != "none" and (instruction := hint.instruction(request)):
        editor = chat.protocol.editor(chat.body)
        editor.body.pop("tool_choice", None)
        editor.add_instruction(instruction)
        return chat._replace(body=editor.body)
    return chat
