"""Which exchanges an operation looks at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

NONE = "(none)"
"""Stands for a missing value."""


SENDER_KEYS = ("harness", "session", "purpose", "client", "replica")
"""What says who sent a request, what for, and which replica answered."""


@dataclass(frozen=True, slots=True)
class Filters:
    """An empty list allows any value."""

    runs: Sequence[str] = ()
    models: Sequence[str] = ()
    channels: Sequence[str] = ()
    since_us: int | None = None
    until_us: int | None = None
    senders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By the names in `SENDER_KEYS`."""
