"""What a channel is, and those that are built in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from toolglass_adapters.protocols import CHAT, OLLAMA, Protocol

CallFormat: TypeAlias = Literal["hermes", "json"]
Constraint: TypeAlias = Literal["schemas", "names"]


class Trait(StrEnum):
    """Something that a channel does to an exchange.

    Stored with each exchange, so that its verdict never depends on a config that has since changed.
    """

    LISTS_TOOLS = "lists_tools"
    DROPS_TOOLS = "drops_tools"
    CONSTRAINS = "constrains"
    RESTORES = "restores"
    RAW = "raw"
    AS_CHAT = "as_chat"
    AS_OLLAMA = "as_ollama"


CONVERTED = {Trait.AS_CHAT: CHAT, Trait.AS_OLLAMA: OLLAMA}
"""The API in which a request went upstream, if it was converted or its prompt repaired."""


def converted_to(traits: Collection[str]) -> Protocol | None:
    return next((protocol for trait, protocol in CONVERTED.items() if trait in traits), None)


@dataclass(frozen=True, slots=True)
class Channel:
    name: str
    lists_tools: bool = False
    drops_tools: bool = False
    restore: bool = False
    constraint: Constraint | None = None
    call_format: CallFormat = "hermes"
    hint_template: str | None = None
    hint_place: Literal["system", "user"] = "system"
    set: Mapping[str, Any] = field(default_factory=dict)
    remove: tuple[str, ...] = ()
    is_raw: bool = False
    """The stack renders the prompt, and completes it with no parser or grammar."""
    converts: bool = False
    """The request goes to the stack's chat API, whichever API the harness speaks."""
    is_auto: bool = False
    """Each request goes by whichever other channel works."""

    @property
    def rewrites(self) -> bool:
        return self.lists_tools or bool(self.set or self.remove)

    @property
    def is_active(self) -> bool:
        """Whether it may change a request or a reply."""
        return self.rewrites or self.restore or self.converts

    @property
    def traits(self) -> list[str]:
        """What it does to a request that offers tools."""
        held = (self.lists_tools, self.drops_tools, self.constraint, self.restore, self.is_raw)
        return [trait.value for trait, holds in zip(Trait, held, strict=False) if holds]


def stored_form(channel: Channel) -> dict[str, Any]:
    """A channel as snapshots hold it and as runs hash it.

    These keys and their order are a stored format. A new field may join only where it is not at its default.
    """
    return {
        "name": channel.name,
        "lists_tools": channel.lists_tools,
        "drops_tools": channel.drops_tools,
        "restore": channel.restore,
        "constraint": channel.constraint,
        "call_format": channel.call_format,
        "hint_template": channel.hint_template,
        "hint_place": channel.hint_place,
        "set": dict(channel.set),
        "remove": tuple(channel.remove),
    }


BUILT_IN = {
    channel.name: channel
    for channel in (
        Channel("native"),
        Channel("rescue", restore=True),
        Channel("auto", restore=True, is_auto=True),
        Channel("chat", converts=True),
        Channel("raw", restore=True, is_raw=True),
        Channel("hint", lists_tools=True, restore=True),
        Channel("text", lists_tools=True, drops_tools=True, restore=True),
        Channel(
            "constrained",
            lists_tools=True,
            drops_tools=True,
            restore=True,
            constraint="schemas",
            call_format="json",
        ),
    )
}
