"""Outcomes and latency over time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

_MOST_BUCKETS = 60
_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800)
_MOST_CHANGES = 20


class Moment(NamedTuple):
    at_us: int
    blame: str | None
    duration_ms: float | None
    upstream: str | None
    stack: str | None
    stack_version: str | None
    replica: str | None = None


@dataclass(slots=True)
class Bucket:
    start_us: int
    blames: dict[str, int] = field(default_factory=dict)
    """`none` counts the exchanges in which nothing failed."""
    median_ms: float | None = None
    p95_ms: float | None = None


@dataclass(frozen=True, slots=True)
class VersionChange:
    at_us: int
    upstream: str | None
    before: str
    after: str
    replica: str | None = None


@dataclass(frozen=True, slots=True)
class Timeline:
    step_us: int
    buckets: list[Bucket]
    changes: list[VersionChange]


def timeline_of(moments: Iterable[Moment], first_us: int, last_us: int) -> Timeline:
    """Counts exchanges into buckets of time. `moments` are in starting order, between those two times."""
    least = (last_us - first_us) / 1e6 / (_MOST_BUCKETS - 1)
    step = 10**6 * next(
        (step for step in _STEPS_S if step >= least), ceil(least / _STEPS_S[-1]) * _STEPS_S[-1]
    )
    starts = range(first_us // step * step, last_us + 1, step)
    blames, durations = [Counter[str]() for _ in starts], [list[float]() for _ in starts]
    versions: dict[tuple[str | None, ...], str] = {}
    changes = []
    for at_us, blame, duration, upstream, stack, version, replica in moments:
        index = (at_us - starts.start) // step
        blames[index][blame or "none"] += 1
        if duration is not None:
            durations[index].append(duration)
        # Without an upstream, as in many imported files, two versions may well be two servers.
        if (
            upstream
            and version
            and versions.setdefault(server := (upstream, stack, replica), version) != version
        ):
            changes.append(VersionChange(at_us, upstream, versions[server], version, replica))
            versions[server] = version
    buckets = [
        Bucket(
            start,
            dict(counts),
            *(times[ceil(share * len(times)) - 1] if times else None for share in (0.5, 0.95)),
        )
        for start, counts, times in zip(starts, blames, map(sorted, durations), strict=True)
    ]
    return Timeline(step, buckets, changes[-_MOST_CHANGES:])
