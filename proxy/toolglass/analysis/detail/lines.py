"""Lays requests out as lines, and compares those. A changed line starts with `-` or `+`."""

from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from toolglass_adapters.model.turn import Message
from toolglass_adapters.wire.jsonio import dumps, load_object

_CONVERSATION_KEYS = ("messages", "input", "system", "instructions")
_CONTEXT = 40  # characters


def shared_start(old: Iterable[object], new: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _from_the_change(old: str, new: str) -> tuple[str, str]:
    """Two long lines without the middle of what they share, which would push the change out of sight."""
    start = shared_start(old, new) - _CONTEXT
    if start <= 2 * _CONTEXT:
        return old, new
    return f"{old[:_CONTEXT]}…{old[start:]}", f"{new[:_CONTEXT]}…{new[start:]}"


def difference(before: Iterable[str], after: Iterable[str]) -> list[str]:
    old, new, found = list(before), list(after), list[str]()
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = old[old_start:old_end], new[new_start:new_end]
        if kind == "replace":
            removed[0], added[0] = _from_the_change(removed[0], added[0])
        if kind != "equal":
            found += [*(f"- {line}" for line in removed), *(f"+ {line}" for line in added)]
    return found


def message_lines(message: Message) -> Iterator[str]:
    yield from (f"{message.role}: {line}" for line in message.text.splitlines() if line)
    for call in message.calls:
        arguments = call.raw if call.arguments is None else dumps(call.arguments, sort_keys=True).decode()
        yield f"{message.role} calls {call.name} {arguments}"


def setting_lines(body: bytes, aside: Collection[str] = ()) -> Iterator[str]:
    """The fields of a request beside its conversation."""
    fields = load_object(body) or {}
    for key in sorted(fields.keys() - {*_CONVERSATION_KEYS, *aside}):
        yield f"{key}: {dumps(fields[key]).decode()}"
