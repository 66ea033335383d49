"""The parts of a deployment that an incident can be confined to."""

from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

_MOST_NAMES = 2


class Scope(NamedTuple):
    """None stands for all."""

    model: str | None = None
    upstream: str | None = None
    replica: str | None = None
    client: str | None = None
    harness: str | None = None

    @property
    def names(self) -> dict[str, str]:
        return {key: name for key, name in zip(self._fields, self, strict=True) if name is not None}

    def holds(self, other: tuple[str | None, ...]) -> bool:
        return all(own in (None, theirs) for own, theirs in zip(self, other, strict=True))

    def __str__(self) -> str:
        return " and ".join(f"{key} {name}" for key, name in self.names.items()) or "all traffic"


@lru_cache(maxsize=4096)
def scopes_of(source: tuple[str | None, ...]) -> tuple[Scope, ...]:
    """Those that an exchange with these five names is in, the widest first."""
    names = Scope._make(source).names.items()
    return tuple(Scope(**dict(some)) for size in range(_MOST_NAMES + 1) for some in combinations(names, size))
