"""The neutral model of a reply as it arrives. Decoders make events, and encoders write them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from toolglass_adapters.wire.jsonio import JsonObject

EventKind: TypeAlias = Literal[
    "start",
    "reasoning",
    "text",
    "text_edge",  # it opens or closes a block of text
    "call",  # it has a native call, or a piece of one
    "finish",  # it says why the reply ended
    "end",  # the marker after which nothing comes
    "failure",
    "whole",  # all of a reply that was not streamed, and did not fail
    "empty",  # a comment, a ping, or a chunk that says nothing
    "opaque",  # anything else, such as usage
]
ENDINGS: frozenset[EventKind] = frozenset({"finish", "end", "failure", "whole"})


@dataclass(slots=True)
class Event:
    """One event of a stream. Its bytes are sent on as they came, unless something has to change."""

    raw: bytes
    data: JsonObject
    name: str = ""
    kind: EventKind = "opaque"
    """The most that it does: an event with a call can have text as well."""
    text: str = ""
    """What it adds to the answer."""
