"""Compares the calls that a model wrote with those that arrived. Values must be exactly the same."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import Final, NamedTuple

from toolglass.util.text import clip
from toolglass.verdicts.calls import CheckedCall
from toolglass_adapters.wire.jsonio import loads

LOST = "\ufffd"
"""Stands in a raw output where the stack has lost a character that was split over tokens."""
_ABSENT: Final = object()
_SHOWN = 60


class Change(NamedTuple):
    """One value that arrived otherwise than it was written."""

    path: str
    written: object
    arrived: object

    def __str__(self) -> str:
        written, arrived = shown_beside(self.written, self.arrived), shown_beside(self.arrived, self.written)
        return f"{self.path} was written as {written}, and arrived as {arrived}"


def shown_beside(value: object, other: object) -> str:
    """A value as JSON. A long text is cut down to where it parts from the other."""
    if value is _ABSENT:
        return "nothing"
    if isinstance(value, str) and isinstance(other, str):
        shared = sum(1 for _ in takewhile(bool, map(operator.eq, value, other)))
        start = max(0, shared - _SHOWN // 3)
        value = f"…{value[start:]}" if start and max(len(value), len(other)) > _SHOWN else value
    # A verdict's reason has its white space folded, and here each space counts.
    text = clip(json.dumps(value, ensure_ascii=False), _SHOWN)
    return re.sub(r" {2,}", lambda spaces: "␣" * len(spaces[0]), text)


def as_if_lost(text: str) -> str:
    """A text in which each run of characters that are not ASCII is one lost character."""
    return re.sub(r"[^\0-\x7f]+", LOST, text)


def same_text(written: str, arrived: str) -> bool:
    """Whether two texts are equal, where a lost character matches any that are not ASCII."""
    if LOST not in written:
        return written == arrived
    return as_if_lost(written) == as_if_lost(arrived)


def _changes(written: object, arrived: object, path: str) -> Iterator[Change]:
    if isinstance(written, dict) and isinstance(arrived, dict):
        left = dict(arrived)
        for key, value in written.items():
            found = key if key in left else next((other for other in left if same_text(key, other)), key)
            yield from _changes(value, left.pop(found, _ABSENT), f"{path}.{key}")
        yield from (Change(f"{path}.{key}", _ABSENT, value) for key, value in left.items())
    elif isinstance(written, list) and isinstance(arrived, list):
        for index, pair in enumerate(zip_longest(written, arrived, fillvalue=_ABSENT)):
            yield from _changes(*pair, f"{path}[{index}]")
    elif isinstance(written, str) and isinstance(arrived, str):
        if not same_text(written, arrived):
            yield Change(path, written, arrived)
    elif isinstance(written, float) and type(arrived) is int and written == arrived:
        return  # to JSON, 30.0 is 30, and a harness that wants an integer takes only the second
    elif type(written) is not type(arrived) or written != arrived:
        yield Change(path, written, arrived)


def _is_another_reading(written: object, arrived: object) -> bool:
    """Whether one is the text of the other. In markup, `42` can be either where the schema allows both."""
    text, value = (written, arrived) if isinstance(written, str) else (arrived, written)
    if not isinstance(text, str) or isinstance(value, str) or value is _ABSENT:
        return False
    try:
        return not any(_changes(loads(text), value, ""))
    except ValueError:
        return text.strip() == repr(value)  # as Python writes True and None


def first_change(written: CheckedCall, arrived: CheckedCall) -> Change | None:
    """How a call that arrived differs from the one that was written, if it does."""
    if not same_text(written.name, arrived.name) and written.name:
        return Change("the tool's name", written.name, arrived.name)
    if written.arguments is None or arrived.arguments is None:
        if written.arguments is arrived.arguments:
            return None
        sides = (one.call.raw if one.arguments is None else one.arguments for one in (written, arrived))
        return Change(written.name or "the call", *sides)
    given, got = written.arguments, arrived.arguments
    if written.call.untyped and arrived.fault is None and written.fault is None:
        given = {
            key: got[key] if _is_another_reading(value, got.get(key, _ABSENT)) else value
            for key, value in given.items()
        }
    return next(_changes(given, got, written.name), None)


@dataclass(slots=True)
class CallDifferences:
    changes: list[Change] = field(default_factory=list)
    dropped: list[CheckedCall] = field(default_factory=list)
    """Those that were written and did not arrive."""
    counterparts: dict[int, CheckedCall] = field(default_factory=dict)
    """By the position of a written call, the one that arrived unchanged."""


def compare_calls(written: Sequence[CheckedCall], arrived: Sequence[CheckedCall]) -> CallDifferences:
    """Pairs equal calls first, then calls of one tool, and then whatever is left, in order."""
    found, waiting, left = CallDifferences(), dict(enumerate(written)), list(arrived)
    tests: tuple[Callable[[CheckedCall, CheckedCall], bool], ...] = (
        lambda one, other: one.name == other.name and first_change(one, other) is None,
        lambda one, other: one.name == other.name,
        lambda _one, _other: True,
    )
    for fits in tests:
        for position, one in list(waiting.items()):
            index = next((index for index, other in enumerate(left) if fits(one, other)), None)
            if index is not None:
                del waiting[position]
                if change := first_change(one, other := left.pop(index)):
                    found.changes.append(change)
                else:
                    found.counterparts[position] = other
    found.dropped = list(waiting.values())
    found.changes += (Change(f"a call to {other.name}", _ABSENT, other.arguments) for other in left)
    return found
