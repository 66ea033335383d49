"""Conversations in the form that chat templates take."""

from collections.abc import Sequence

from toolglass.experiments.pollution.values import right_arguments
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.model.turn import Call, Message, native_call
from toolglass_adapters.protocols.chat.request import read_message
from toolglass_adapters.wire.jsonio import JsonObject

STOCK_REPLY = "I will not call a tool for this."
"""What `sft` teaches where no call is right, and the gold has no `reply`."""


class UnusableError(Exception):
    """A triple cannot be trained on. The message follows "because", and is the same for like triples."""


def _call(call: Call) -> JsonObject:
    """Templates take arguments as an object, where the wire has JSON text."""
    arguments = call.raw if call.arguments is None else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _for_template(message: Message) -> JsonObject:
    if message.media:
        raise UnusableError("of an image or other media")
    more = {"tool_calls": list(map(_call, message.calls)), "tool_call_id": message.call_id}
    return {"role": message.role, "content": message.text} | {key: one for key, one in more.items() if one}


def conversation(messages: Sequence[JsonObject]) -> list[JsonObject]:
    return [_for_template(read_message(message)) for message in messages]


def gold_turn(gold: Gold) -> JsonObject:
    """An assistant's turn that is right."""
    if any(
        not values and key not in call.optional for call in gold.calls for key, values in call.allowed.items()
    ):
        raise UnusableError("the gold gives no value for an argument")
    calls = [
        # Mistral's template takes only ids of nine letters and digits.
        native_call(call.name, right_arguments(call, gold.nested_choices), f"gold{number:05}")
        for number, call in enumerate(gold.calls)
    ]
    return _for_template(Message("assistant", "" if calls else gold.reply or STOCK_REPLY, calls))
