"""The difference between two rates, B minus A, with its 95% interval, and what it allows us to say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeAlias

from toolglass.analysis.stats.intervals import beta

Answer: TypeAlias = Literal["better", "worse", "undecided"]


@dataclass(frozen=True, slots=True)
class Estimate:
    mean: float
    low: float
    high: float

    def __neg__(self) -> "Estimate":
        return Estimate(0 - self.mean, -self.high, -self.low)


def estimate(values: Sequence[float]) -> Estimate:
    return Estimate(fmean(values), *beta(values))


def paired(differences: Sequence[float]) -> Estimate:
    """One difference, from -1 to 1, for each independent unit."""
    low, high = beta([(difference + 1) / 2 for difference in differences])
    return Estimate(fmean(differences), 2 * low - 1, 2 * high - 1)


def added(first: Estimate, second: Estimate, scale: float = 1) -> Estimate:
    """The sum of independent estimates, whose distances to each end add in quadrature."""
    mean = first.mean + second.mean
    below = math.hypot(first.mean - first.low, second.mean - second.low)
    above = math.hypot(first.high - first.mean, second.high - second.mean)
    return Estimate(scale * mean, scale * (mean - below), scale * (mean + above))


def answer(gain: Estimate, margin: float) -> Answer:
    return "better" if gain.low > margin else "worse" if gain.high < -margin else "undecided"
