"""Which exchanges an operation looks at."""

from collections.abc import Sequence
from dataclasses import dataclass

NONE = "(none)"
"""Stands for a missing value."""


@dataclass(frozen=True, slots=True)
class Filters:
    """An empty list allows any value."""

    runs: Sequence[str] = ()
    models: Sequence[str] = ()
    channels: Sequence[str] = ()
    since_us: int | None = None
    until_us: int | None = None
