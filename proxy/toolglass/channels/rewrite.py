"""Applies a channel to a request."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from toolglass.channels import hint
from toolglass.channels.constraint import reply_schema
from toolglass.channels.converting import Destination, as_chat, keeps_its_api, to_be_completed
from toolglass.channels.definition import CONVERTED, Channel, Trait
from toolglass.channels.incoming import Incoming
from toolglass.channels.prompt_repairs import PromptRepairs
from toolglass.channels.restore import AnswerRestorer, CallRestorer, Restorer
from toolglass_adapters.model.as_functions import function_tools
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols.editing import Editor, RewriteError


@dataclass(frozen=True, slots=True)
class Rewrite:
    sent: Incoming
    """The request to send, which is the harness's own unless the channel edits it."""
    new_restorer: Callable[[], Restorer] | None = None
    traits: list[str] = field(default_factory=list)
    to_render: Incoming | None = None
    """On `raw`, the request whose prompt is completed in its place."""
    converted: Incoming | None = None
    """The request of another API that goes in its place, and whose reply has to be converted back."""

    @property
    def upstream(self) -> Incoming:
        return self.converted or self.sent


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


def _restorer(channel: Channel, request: Request) -> Callable[[], Restorer] | None:
    # Where no call is allowed, nothing need be held.
    takes_calls = request.choice != "none" and not request.format_field
    taught = hint.BARE_JSON if channel.lists_tools and channel.call_format == "json" else ()
    calls = partial(CallRestorer, request, takes_calls=takes_calls, taught=taught)
    if not channel.restore or not request.tools:
        return None
    return (lambda: AnswerRestorer(calls())) if channel.constraint else calls


def _for_the_chat_api(rewrite: Rewrite, to: Destination) -> Rewrite:
    if (chat := as_chat(rewrite.sent, to)) is rewrite.sent:
        return rewrite
    traits = [*rewrite.traits, *(trait.value for trait, api in CONVERTED.items() if api is chat.protocol)]
    if keeps_its_api(rewrite.sent, to):
        return replace(rewrite, sent=chat, traits=traits)
    return replace(rewrite, converted=chat, traits=traits)


def rewrite_for(channel: Channel, incoming: Incoming, to: Destination | None = None) -> Rewrite:
    """What a channel makes of a request.

    Raises RewriteError rather than let a request go upstream under a channel that was not applied.
    """
    if not channel.is_active:
        return Rewrite(incoming)
    if incoming.problem:
        raise RewriteError(incoming.problem)
    request, editor = incoming.request, incoming.protocol.editor(incoming.parsed)
    editor.check()
    to = to or Destination()
    if channel.is_raw and request.tools:
        return Rewrite(incoming, _restorer(channel, request), channel.traits, to_be_completed(incoming, to))
    has_history = any(message.calls or message.role == "tool" for message in request.messages)
    if request.tools:
        rewrites, traits = channel.rewrites, channel.traits
    else:
        rewrites = has_history and bool(channel.drops_tools or channel.set or channel.remove)
        traits = [Trait.DROPS_TOOLS.value] if rewrites and channel.drops_tools else []
    if rewrites:
        _edit(channel, editor, request)
    sent = incoming.with_body(editor.body) if rewrites else incoming
    rewrite = Rewrite(sent, _restorer(channel, request), traits)
    if channel.drops_tools and to.context:
        return _for_the_chat_api(rewrite, replace(to, repairs=PromptRepairs()))
    return _for_the_chat_api(rewrite, to) if channel.converts else rewrite
