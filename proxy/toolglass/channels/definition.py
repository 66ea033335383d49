"""What a channel is, and the five that are built in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeAlias

CallFormat: TypeAlias = Literal["hermes", "json"]
Constraint: TypeAlias = Literal["schemas", "names"]


class Trait(StrEnum):
    """Stored with each exchange, so that its verdict never depends on a config that has since changed."""

    LISTS_TOOLS = "lists_tools"
    DROPS_TOOLS = "drops_tools"
    CONSTRAINS = "constrains"
    RESTORES = "restores"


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

    @property
    def rewrites(self) -> bool:
        return self.lists_tools or bool(self.set or self.remove)

    @property
    def traits(self) -> list[str]:
        """For a request that offers tools."""
        held = (self.lists_tools, self.drops_tools, self.constraint, self.restore)
        return [trait.value for trait, holds in zip(Trait, held, strict=True) if holds]


BUILT_IN = {
    channel.name: channel
    for channel in (
        Channel("native"),
        Channel("rescue", restore=True),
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
