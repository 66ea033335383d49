"""Whether failures have become more frequent, or rare again. The statistics page has the method."""

from collections.abc import Iterable, Sequence
from math import log
from typing import NamedTuple

TO_OPEN, TO_END = 14.5, 14.0
"""The log-likelihood ratios that open an incident and end one."""
LEAST_BEFORE = 50
"""The episodes that it takes to know a usual rate."""
FAILURES_KEPT = 64
WINDOWS = (5, 6, 8, 11, 16, 23, 32)
"""How many of the latest failures are tried as those since the rise."""
_LEAST_ODDS_RATIO = 3
_USUAL_WEIGHT = 3000  # episodes


class Share(NamedTuple):
    failed: int = 0
    episodes: int = 0

    @property
    def rate(self) -> float:
        return min(1, self.failed / max(1, self.episodes))

    def plus(self, other: "Share") -> "Share":
        return Share(self.failed + other.failed, self.episodes + other.episodes)


class Rise(NamedTuple):
    evidence: float
    before: Share
    since: Share


def _log_likelihood(share: Share) -> float:
    parts = share.failed, share.episodes - share.failed
    return sum(part * log(part / share.episodes) for part in parts if part)


def likeliest_rise(
    failures: Sequence[tuple[int, int]],
    first: int,
    last: int,
    windows: Iterable[int] = WINDOWS,
    usual: Share | None = None,
) -> Rise | None:
    """The episodes after `first` and up to `last` are compared, and `failures` starts each with its place.

    `usual` stands in for the episodes before a rise, if there are too few of those.
    """
    best = None
    for failed in windows:
        if failed > len(failures):
            break
        start, earlier = failures[-failed][0], len(failures) - failed
        since, before = max(failed, last - start + 1), max(earlier, start - 1 - first)
        if before < LEAST_BEFORE:
            if usual is None:
                continue
            earlier, before = usual
        if failed * (before - earlier) > _LEAST_ODDS_RATIO * earlier * (since - failed):
            old, new = Share(earlier, before), Share(failed, since)
            evidence = _log_likelihood(old) + _log_likelihood(new) - _log_likelihood(old.plus(new))
            best = Rise(evidence, old, new) if best is None or evidence > best.evidence else best
    return best


def fit_of(rise: Rise, usual: Share) -> float:
    """How well a rise explains the failures, for choosing between scopes.

    The evidence would favour a wide scope for its longer past. So here the rate before counts as known, and
    is drawn towards the `usual` one.
    """
    prior = (usual.failed + 0.5) / (usual.episodes + 1)
    old, new = (
        (rise.before.failed + prior * _USUAL_WEIGHT) / (rise.before.episodes + _USUAL_WEIGHT),
        rise.since,
    )
    return _log_likelihood(new) - new.failed * log(old) - (new.episodes - new.failed) * log(1 - old)


def evidence_of_an_end(before: Share, since: Share, latest: Share) -> float:
    """The log-likelihood ratio that the `latest` episodes have the rate from before, not the one since."""
    usual = (before.failed + 1) / (before.episodes + 2)
    raised = max(usual, min(0.99, since.failed / (since.episodes + 4)))  # a rise is found when it looks worst
    sound = latest.episodes - latest.failed
    return latest.failed * log(usual / raised) + sound * log((1 - usual) / (1 - raised))
