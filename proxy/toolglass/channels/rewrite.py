"""Applies a channel to a request."""

from dataclasses import dataclass, field
from functools import partial

from toolglass.channels import hint
from toolglass.channels.constraint import reply_schema
from toolglass.channels.definition import Channel, Trait
from toolglass.channels.raw import ChatRequest, as_chat_request
from toolglass.channels.restore import AnswerRestorer, CallRestorer
from toolglass_adapters.model.as_functions import function_tools
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.editing import Editor, RewriteError
from toolglass_adapters.protocols.restoring import NewRestorer
from toolglass_adapters.wire.jsonio import JsonObject, dumps, loads_exact


@dataclass(frozen=True, slots=True)
class Rewrite:
    body: bytes | None = None
    """None when the request goes as it came."""
    new_restorer: NewRestorer | None = None
    traits: list[str] = field(default_factory=list)
    to_render: ChatRequest | None = None
    """On `raw`, the request whose prompt is completed in its place."""


def parsed_request(body: bytes) -> JsonObject:
    try:
        found = loads_exact(body.decode("utf-8-sig"))
    except ValueError as error:
        raise RewriteError(f"its body is not JSON ({error})") from error
    if not isinstance(found, dict):
        raise RewriteError("its body is not a JSON object")
    return found


def _edit(channel: Channel, editor: Editor, request: Request) -> None:
    if channel.drops_tools:
        editor.drop_tools(hint.wording(channel, request))
    if channel.lists_tools and function_tools(request.tools):
        editor.add_hint(hint.hint(channel, request), channel.hint_place)
        if channel.drops_tools and (instruction := hint.instruction(request)):
            editor.add_instruction(instruction)
        if channel.constraint:
            editor.constrain(reply_schema(channel.constraint, request))
    for key in channel.remove:
        editor.body.pop(key, None)
    editor.body.update(channel.set)


def _restorer(channel: Channel, request: Request) -> NewRestorer | None:
    # Where no call is allowed, nothing need be held.
    takes_calls = request.choice != "none" and not request.format_field
    taught = hint.BARE_JSON if channel.lists_tools and channel.call_format == "json" else ()
    calls = partial(CallRestorer, request, takes_calls=takes_calls, taught=taught)
    if not channel.restore or not request.tools:
        return None
    return (lambda: AnswerRestorer(calls())) if channel.constraint else calls


def rewrite_for(channel: Channel, protocol: Protocol, body: bytes) -> Rewrite:
    """What a channel makes of a request.

    Raises RewriteError rather than let a request go upstream under a channel that was not applied.
    """
    parsed = parsed_request(body)
    request, editor = protocol.read_request(parsed), protocol.editor(parsed)
    editor.check()
    if channel.is_raw and request.tools:
        return Rewrite(
            None, _restorer(channel, request), channel.traits, as_chat_request(protocol, parsed, request)
        )
    has_history = any(message.calls or message.role == "tool" for message in request.messages)
    if request.tools:
        rewrites, traits = channel.rewrites, channel.traits
    else:
        rewrites = has_history and bool(channel.drops_tools or channel.set or channel.remove)
        traits = [Trait.DROPS_TOOLS.value] if rewrites and channel.drops_tools else []
    if rewrites:
        _edit(channel, editor, request)
    return Rewrite(dumps(parsed) if rewrites else None, _restorer(channel, request), traits)
