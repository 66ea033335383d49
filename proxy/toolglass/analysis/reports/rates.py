"""The four rates: which turns each one counts, and its mean over episodes."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from toolglass.analysis.stats.intervals import METHODS
from toolglass.verdicts import RateFacts
from toolglass.verdicts.outcomes import BAD_CALLS, PRODUCED, USABLE
from toolglass_adapters.model.codes import Outcome

RATES = ("call_validity", "fidelity", "fidelity_floor", "delivered")
COUNTING_PROSE = ("fidelity", "fidelity_floor")
"""The rates in which undecided prose is a miss."""


class TurnClass(NamedTuple):
    """Exchanges of one kind count alike in every rate."""

    outcome: str
    is_turn: bool
    """Whether it is the last attempt at its step."""
    has_failed: bool
    rate_facts: RateFacts

    @property
    def is_failed_turn(self) -> bool:
        """What the headline, `Report.ok` and `delivered` all count."""
        return self.is_turn and self.has_failed and self.rate_facts.counted

    @property
    def is_undecided_prose(self) -> bool:
        """Whether it is prose of which nothing says if a call was due."""
        facts = self.rate_facts
        return self.outcome == Outcome.PROSE and facts.produced and not (facts.rightful or self.has_failed)


def has_failed(cause: str | None, *, repaired: bool, accepted: bool) -> bool:
    """Whether an exchange's fault reached the harness. `accepted` says that it ran the invalid calls."""
    return cause is not None and not repaired and not (accepted and cause in BAD_CALLS)


def is_produced(kind: TurnClass, rule: str) -> bool:
    return kind.outcome in PRODUCED if rule == "paper" else kind.rate_facts.produced


@cache
def hits_of(kind: TurnClass, rule: str) -> dict[str, bool]:
    """For each rate that has this kind in its denominator, whether it is a hit.

    The view `v_turns` says the same in SQL for the default rule, and a test holds the two together.
    """
    outcome, is_turn, failed, rate_facts = kind
    produced, usable = is_produced(kind, rule), outcome in USABLE and not rate_facts.masked
    rightful, hidden = rate_facts.rightful, rate_facts.hidden
    delivery = failed or rate_facts.delivered or rate_facts.attempted, not failed
    if rule == "paper":  # flags are ignored, all prose is a miss, and arguments need only parse
        usable, delivery = outcome in (*USABLE, Outcome.INVALID_ARGUMENTS), (True, rate_facts.delivered)
        rightful, hidden = False, outcome == Outcome.SERVER_PARSE_FAILURE
    members = {
        "call_validity": (is_turn and produced and rate_facts.attempted, usable),
        "fidelity": (is_turn and produced and not rightful, usable),
        "fidelity_floor": (hidden or (produced and not rightful), usable and not hidden),
        "delivered": (is_turn and delivery[0], delivery[1]),
    }
    return {rate: hit for rate, (inside, hit) in members.items() if inside and rate_facts.counted}


@dataclass(frozen=True, slots=True)
class Rate:
    """A mean over independent units, its 95% interval, and the pooled counts."""

    mean: float
    low: float
    high: float
    pooled: float
    hits: int
    n: int
    episodes: int
    """The independent units behind the mean and the interval. The episodes of one case are one."""
    left_out: int
    """Units whose denominator is empty."""


def rate_from(values: Sequence[float], hits: int, n: int, units: int, method: str) -> Rate | None:
    """From the value of each independent unit that has one. With none it is undefined, never 0."""
    if not values:
        return None
    mean = math.fsum(values) / len(values)
    return Rate(mean, *METHODS[method](values), hits / n, hits, n, len(values), units - len(values))


def rate_among(fractions: Mapping[tuple[int, int], int], episodes: int, method: str) -> Rate | None:
    """A rate, from how many episodes have each number of hits and denominator."""
    values, hits, n = list[float](), 0, 0
    for (own_hits, own_n), alike in fractions.items():
        values += [own_hits / own_n] * alike
        hits, n = hits + own_hits * alike, n + own_n * alike
    return rate_from(values, hits, n, episodes, method)


def rate_of(tallies: Mapping[str, list[int]], episodes: int, method: str) -> Rate | None:
    """A rate, from each episode's hits and denominator."""
    return rate_among(Counter((hits, n) for hits, n in tallies.values()), episodes, method)


def rate_over(trials: Iterable[tuple[str, bool | None]], method: str) -> Rate | None:
    """A rate with its interval.

    From single trials, each with its independent unit. None is outside the denominator.
    """
    tallies: dict[str, list[int]] = {}
    for unit, hit in trials:
        tally = tallies.setdefault(unit, [0, 0])
        tally[0] += bool(hit)
        tally[1] += hit is not None
    return rate_of({unit: tally for unit, tally in tallies.items() if tally[1]}, len(tallies), method)
