"""95% intervals for a mean over independent units, each of which has a value between 0 and 1."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

Interval: TypeAlias = tuple[float, float]
_TAIL = 0.025
_DRAWS = 10_000


def _beta_end(total: float, squares: float, n: int, extra: float, quantile: float) -> float:
    from scipy.special import betaincinv  # slow to import, and most commands never get here

    mean = (total + extra) / (n + 1)
    variance = ((squares + extra) / (n + 1) - mean**2) / (n + 2)
    if variance < 1e-15:
        return mean
    size = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * size, (1 - mean) * size, quantile))


def beta(values: Sequence[float]) -> Interval:
    """The pseudo-episode Beta: add one unit at 0 for the lower end, and one at 1 for the upper.

    On values that are all 0 or 1 it is the Clopper-Pearson interval.
    """
    total, squares = math.fsum(values), math.fsum(value * value for value in values)
    n = len(values)
    return _beta_end(total, squares, n, 0, _TAIL), _beta_end(total, squares, n, 1, 1 - _TAIL)


def bootstrap(values: Sequence[float], seed: int = 0) -> Interval:
    """The percentile bootstrap, drawn as counts of the distinct values so that size costs nothing."""
    import numpy as np

    distinct, counts = np.array(sorted(Counter(values).items())).T
    draws = np.random.default_rng(seed).multinomial(len(values), counts / len(values), size=_DRAWS)
    low, high = np.quantile(draws @ distinct / len(values), [_TAIL, 1 - _TAIL])
    return float(low), float(high)


METHODS: dict[str, Callable[[Sequence[float]], Interval]] = {"beta": beta, "bootstrap": bootstrap}


def warm_up(method: str) -> None:
    """Imports what the method needs, which takes far longer than any interval."""
    METHODS[method]([0.5])
