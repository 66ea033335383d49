"""What a dialect declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call, Tool
from toolglass_adapters.wire.jsonio import JsonObject, dumps

Tools: TypeAlias = Mapping[str, Tool]
Reader: TypeAlias = Callable[[Cursor, Tools], list[Call]]
"""Reads the calls at the cursor, and moves past them. An empty list means that the text is prose."""

NAME = r"[A-Za-z_][\w.\-]{0,127}+"
GAP = r"\s{0,64}+"
"""White space inside an opener. It is bounded so that searching for openers stays linear."""


@dataclass(frozen=True, slots=True)
class Form:
    """One way in which a dialect starts."""

    marker: str
    payload: str
    """What must follow the marker, which otherwise is only being talked about."""
    read: Reader
    """Starts after the marker."""
    first_character: str = ""
    """The marker's, where that is none of the registry's `OPENING_MARKS`."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """A way of writing tool calls as text."""

    name: str
    """Its code in verdicts."""
    title: str
    forms: Sequence[Form] = ()
    marked: bool = True
    """Whether it has markers of its own. Unmarked shapes do not identify a model family."""
    is_trained: bool = False
    """It identifies no family, but its tags are the ones that several are trained to call in."""


def parsed(name: str, arguments: JsonObject) -> Call:
    return Call(name, arguments, dumps(arguments).decode())


def broken(name: str, raw: str, problem: str) -> Call:
    return Call(name, None, raw, problem=problem)
