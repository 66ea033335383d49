"""A test case and its right answer, whichever suite format it came in."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any

from toolglass_adapters.model.turn import Tool
from toolglass_adapters.protocols.chat.request import read_request
from toolglass_adapters.wire.jsonio import JsonObject, dumps


@dataclass(slots=True)
class GoldCall:
    name: str
    allowed: dict[str, list[Any]]
    """For each argument, the values that are right."""
    optional: list[str] = field(default_factory=list)
    any: list[str] = field(default_factory=list)
    """The arguments for which every value is right."""


@dataclass
class Gold:
    calls: list[GoldCall]
    """In any order. Empty when no call is right."""
    tools: list[JsonObject]
    """In Chat Completions' form."""
    nested_choices: bool = False
    """As in BFCL: an object among the values lists the right values of each key, "" if optional."""
    reply: str = ""
    """Words that would be a right answer, where no call is. They are trained on, and never scored."""

    @cached_property
    def offered(self) -> dict[str, Tool]:
        return read_request({"tools": self.tools}).tools

    @cached_property
    def names(self) -> list[str]:
        return sorted(call.name for call in self.calls)

    def as_json(self) -> JsonObject:
        calls = [
            {"name": call.name, "allowed": call.allowed, "optional": call.optional}
            | ({"any": call.any} if call.any else {})  # which leaves the keys of other cases as they are
            for call in self.calls
        ]
        return {"calls": calls, "tools": self.tools, "nested_choices": self.nested_choices}

    @classmethod
    def from_json(cls, found: JsonObject) -> "Gold":
        return cls([GoldCall(**call) for call in found["calls"]], found["tools"], found["nested_choices"])


@dataclass
class Case:
    id: str
    messages: list[JsonObject]
    gold: Gold
    tags: dict[str, str] = field(default_factory=dict)
    turn: int = 1
    """Which turn of a labelled episode the gold is for."""
    suite: str = ""
    answers: tuple[str, ...] = ()
    """Only a task for live tools has any: the texts that its last reply must hold."""

    @cached_property
    def key(self) -> str:
        """Changes with any edit, so that scores always point at the gold that they were judged by."""
        whole = [self.suite, self.id, self.messages, self.gold.as_json(), self.tags, self.turn, *self.answers]
        return sha256(dumps(whole)).hexdigest()[:24]
