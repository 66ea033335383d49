"""What a rendered prompt shows before anything is generated."""

from typing import NamedTuple

from toolglass.verdicts.prompt_losses import losses
from toolglass.verdicts.tools_in_prompt import tools_in_prompt
from toolglass_adapters.dialects.reading import examples_in
from toolglass_adapters.model.turn import Call, Message, Request, Tool
from toolglass_adapters.protocols.chat.writing import write_request
from toolglass_adapters.wire.jsonio import JsonObject

_TOOL = Tool("note", "Keep a note", {"type": "object", "properties": {"text": {"type": "string"}}})
_CALL = Call("note", {"text": "Hi"}, id="a1b2c3d4e")
_SYSTEM_TEXT, _USER_TEXT = "Keep replies short.", "Name a colour."


def lacks_tools(request: Request, prompt: str) -> bool:
    seen = tools_in_prompt(request, losses(request, prompt), None, None)
    return seen is not None and seen.share == "none"


def with_a_call(model: str) -> JsonObject:
    """A request of Chat Completions whose prompt shows how the template writes a call."""
    steps = [Message("assistant", calls=[_CALL]), Message("tool", "Kept.", call_id=_CALL.id)]
    return write_request(Request(model, [Message("user", "Note a greeting."), *steps], {_TOOL.name: _TOOL}))


def writes_bare_values(prompt: str) -> bool:
    """Whether that prompt has the call's value as bare text, in a dialect that Toolglass reads.

    Parsers trim and retype such values, and nothing on the wire shows it.
    """
    found = (
        call
        for call, _ in examples_in(prompt)
        if (call.name, call.arguments) == (_CALL.name, _CALL.arguments)
    )
    return any(call.untyped for call in found)


def with_a_system_message(model: str) -> JsonObject:
    """A request of Chat Completions whose prompt shows what the template makes of roles."""
    return write_request(Request(model, [Message("system", _SYSTEM_TEXT), Message("user", _USER_TEXT)]))


class Roles(NamedTuple):
    """What a template makes of them."""

    has_system_message: bool = True
    has_turns: bool = True
    """False if a prompt is only the messages' text, so that the model sees no turn of its own to take."""


def roles_in(prompt: str) -> Roles:
    return Roles(
        _SYSTEM_TEXT in prompt or _USER_TEXT not in prompt,
        prompt.replace(_SYSTEM_TEXT, "").strip() != _USER_TEXT,
    )


PROBES = {"roles": (with_a_system_message, roles_in), "writes_bare_values": (with_a_call, writes_bare_values)}
"""By the field of `Known`: the request to render for a model, and how to read its prompt."""
