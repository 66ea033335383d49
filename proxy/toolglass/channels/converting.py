"""Converts a request to a stack's chat API, where its prompt and its raw output can be seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from toolglass.channels import hint
from toolglass.channels.incoming import Incoming
from toolglass.channels.prompt_repairs import PromptRepairs, with_repairs
from toolglass_adapters import stacks
from toolglass_adapters.model.as_functions import function_call, function_tools
from toolglass_adapters.model.turn import Message, Request, as_one_turn
from toolglass_adapters.protocols import CHAT, KEY_HEADERS, RESPONSES, Protocol
from toolglass_adapters.protocols.chat.writing import write_message, write_request
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import ModelInfo
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

_KEPT = (
    *("top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("seed", "chat_template_kwargs", "reasoning_effort", "response_format"),
)


@dataclass(frozen=True, slots=True)
class Destination:
    """What a request is converted for."""

    stack: stacks.Stack = stacks.GENERIC
    model: ModelInfo = field(default_factory=ModelInfo)
    context: int | None = None
    """The size to ask for, where the stack's own is too small."""
    repairs: PromptRepairs = field(default_factory=PromptRepairs)


def _check(incoming: Incoming) -> None:
    body, request = incoming.parsed, incoming.request
    if any("" in message.images for message in request.messages):
        raise RewriteError("it has a file or another part that the chat API cannot hold")
    if any(len(message.images) > 1 and message.parts for message in request.messages):
        raise RewriteError("it has a message of several images and texts, whose order would be lost")
    if request.is_partial or body.get("background"):
        raise RewriteError("it relies on a response that the server stores")
    if request.n > 1:
        raise RewriteError("it asks for several choices")
    if body.get("logprobs") or body.get("top_logprobs"):
        raise RewriteError("it asks for log-probabilities")


def _in_template_order(messages: list[Message]) -> Iterator[Message]:
    """Many templates take one system message, at the start, and one message for each turn of the model."""
    for role, run in groupby(enumerate(messages), lambda numbered: numbered[1].role):
        places, parts = zip(*run, strict=True)
        if role == "system":
            text = "\n\n".join(text for part in parts for text in part.texts)
            images = tuple(image for part in parts for image in part.images)
            yield Message("user" if places[0] else role, text, images=images)
        else:
            turns = [as_one_turn(parts)] if role == "assistant" else parts
            yield from (replace(one, text="\n".join(one.texts), parts=()) for one in turns)


def _message(message: Message, request: Request) -> JsonObject:
    calls = [function_call(call, request.tools) for call in message.calls if call.kind != "server"]
    keys = ("reasoning_content", "reasoning") if message.reasoning else ()
    written = write_message(replace(message, calls=calls)) | dict.fromkeys(keys, message.reasoning)
    written |= {"role": "developer"} if message.is_developer else {}
    if message.parts or message.images:
        texts = [{"type": "text", "text": text} for text in message.parts or [message.text] if text]
        written["content"] = texts + [
            {"type": "image_url", "image_url": {"url": url}} for url in message.images
        ]
    return written


def _translated(incoming: Incoming, request: Request) -> JsonObject:
    body, tools = incoming.parsed, function_tools(request.tools)
    if request.allowed_tools is not None:
        allowed = set(request.allowed_tools)
        tools = {key: tools[key] for key in tools if allowed & {key, request.tools[key].namespace}}
    choice = {} if tools else {"choice": "auto", "chosen_tool": None, "parallel": True}
    plain = write_request(replace(request, messages=[], tools=tools, **choice))  # type: ignore[arg-type]
    specs = (as_object(one.get("function")) or one for one in as_objects(body.get("tools")))
    strict = {as_text(spec.get("name")) for spec in specs if spec.get("strict") is True}
    for function in (one["function"] for one in plain.get("tools", ())):
        function |= {"strict": True} if function["name"] in strict else {}
    settings = {key: body[key] for key in _KEPT if key in body} | incoming.protocol.as_chat_settings(body)
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if request.stream else {}
    stop = {"stop": list(request.stop)} if request.stop else {}
    return (
        plain
        | settings
        | stop
        | streaming
        | {"messages": [_message(one, request) for one in request.messages]}
    )


def converted_path(path: str, given: Protocol, wanted: Protocol) -> str:
    """Under any prefix that the harness's path has."""
    prefix, found, _ = path.rpartition(given.path)
    return (prefix if found else "") + wanted.path


def _addressed(incoming: Incoming, protocol: Protocol, body: JsonObject) -> Incoming:
    """With the harness's key where the chat API looks for it."""
    sent = replace(
        incoming, path=converted_path(incoming.path, incoming.protocol, protocol), protocol=protocol, query=""
    )
    key = next(filter(None, (header(sent.headers, name) for name in KEY_HEADERS)), None)
    moved = {"authorization": f"Bearer {key}"} if key and not header(sent.headers, "authorization") else {}
    return sent.with_body(body).with_headers(moved | {"content-type": "application/json"})


def _for_the_stack(incoming: Incoming, body: JsonObject, to: Destination) -> Incoming:
    if (own := to.stack.own_chat) is None:
        return _addressed(incoming, CHAT, body)
    return _addressed(incoming, own.protocol, own.convert(body, incoming.protocol.name, to.model, to.context))


def _converted(incoming: Incoming, to: Destination) -> Incoming:
    _check(incoming)
    stores, is_wanted = to.model.stores_responses, incoming.parsed.get("store")
    if incoming.protocol is RESPONSES and (
        is_wanted if stores is None else stores and is_wanted is not False
    ):
        raise RewriteError("the server is to store its reply, which only the server's own API does")
    request = incoming.request
    body = _translated(incoming, replace(request, messages=list(_in_template_order(request.messages))))
    return _for_the_stack(incoming, with_repairs(body, to.repairs), to)


def _is_own_chat(incoming: Incoming, to: Destination) -> bool:
    return to.stack.own_chat is not None and to.stack.own_chat.protocol is incoming.protocol


def keeps_its_api(incoming: Incoming, to: Destination) -> bool:
    """Whether the reply to `as_chat` needs no converting."""
    has_other_tools = any(tool.freeform for tool in incoming.request.tools.values())
    return incoming.protocol.chat_shaped and (
        _is_own_chat(incoming, to) or not (has_other_tools or to.context)
    )


def as_chat(incoming: Incoming, to: Destination) -> Incoming:
    """The request in the form in which the most of it reaches the model. It can raise RewriteError."""
    if keeps_its_api(incoming, to):
        body = with_repairs(incoming.parsed, to.repairs) if to.repairs else incoming.parsed
        body = incoming.protocol.with_context(body, to.context) if to.context else body
        return incoming if body is incoming.parsed else incoming.with_body(body)
    return _converted(incoming, to)


def as_own_chat(incoming: Incoming, to: Destination) -> Incoming:
    """The same, but always in the stack's own chat API."""
    return as_chat(incoming, to) if _is_own_chat(incoming, to) else _converted(incoming, to)


def as_the_stack_converts(incoming: Incoming, to: Destination) -> Incoming:
    """What a stack's own converter is likely to make of a request. Only counts of tokens can confirm it."""
    if incoming.protocol.chat_shaped:
        return incoming
    _check(incoming)
    request, stack = incoming.request, to.stack
    skipped = stack.skipped_tools(incoming.protocol.name, request)
    tools = {
        f"{tool.namespace}.{tool.name}" if tool.namespace and stack.own_chat else key: tool
        for key, tool in request.tools.items()
        if tool.name not in skipped
    }
    messages = [replace(one, parts=()) if stack.own_chat else one for one in request.messages]
    return _for_the_stack(
        incoming, _translated(incoming, replace(request, tools=tools, messages=messages)), to
    )


def to_be_completed(incoming: Incoming, to: Destination) -> Incoming:
    """The request whose prompt `raw` completes. Raises RewriteError for what a completion cannot carry."""
    request = incoming.request
    if any(message.media for message in request.messages):
        raise RewriteError("it has an image or another file, which a rendered prompt cannot hold")
    if request.format_field:
        raise RewriteError(f"its `{request.format_field}` needs a grammar")
    _check(incoming)
    # Every stack renders Chat Completions, and `generate` gives the completion its sampling.
    chat = as_chat(incoming, to if to.context else replace(to, stack=stacks.GENERIC))
    editor = chat.protocol.editor(chat.parsed)
    # With no grammar to enforce it, it can only be asked for.
    if request.choice != "none" and (instruction := hint.instruction(request)):
        editor.body.pop("tool_choice", None)
        editor.add_instruction(instruction)
    return Incoming.of(chat.protocol, editor.body)
