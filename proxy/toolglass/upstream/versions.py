"""The version that each replica behind one address has, as far as asking has shown it."""

from collections.abc import Sequence
from typing import NamedTuple

_MIXED_S = 600  # a few answers can miss a replica


class Answer(NamedTuple):
    replica: str | None
    version: str


class Versions:
    """Times are in seconds."""

    def __init__(self) -> None:
        self.asked_at, self.mixed = 0.0, list[str]()
        """`mixed` has the versions, while there are several."""
        self._by_replica: dict[str | None, str] = {}
        self._seen_at: dict[str, float] = {}
        self._mixed_at = 0.0

    def note(self, answers: Sequence[Answer], now: float) -> None:
        """A version that follows another is an upgrade. One that comes back shows several servers."""
        found, last = {one.version for one in answers}, set(self._by_replica.values())
        self._seen_at = {version: at for version, at in self._seen_at.items() if now - at < _MIXED_S}
        has_come_back = bool((found - last) & self._seen_at.keys())
        self._seen_at |= dict.fromkeys(found, now)
        if len(found) > 1 or has_come_back:
            self.mixed, self._mixed_at = sorted(self._seen_at), now
        elif now - self._mixed_at >= _MIXED_S:
            self.mixed = []
        self.asked_at, self._by_replica = now, dict(answers) or self._by_replica

    def lacks(self, replica: str | None) -> bool:
        """Whether the answers name their replicas, and this one has given none."""
        return replica is not None and replica not in self._by_replica and any(self._by_replica)

    def of(self, replica: str | None) -> str | None:
        """None where it would be a guess."""
        if replica is not None and any(self._by_replica):
            return self._by_replica.get(replica)
        return None if self.mixed else next(iter(self._by_replica.values()), None)
