"""Numbers in words, the same in the terminal and on pages."""

from typing import Protocol

from toolglass.analysis.stats.differences import Estimate


class Bounded(Protocol):
    @property
    def mean(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def points(value: float) -> str:
    """A share in percentage points. Only a perfect rate reads 100, and only an empty one 0."""
    rounded = round(100 * value)
    if rounded in (0, 100) and 1e-9 < value < 1 - 1e-9:
        return f"{min(max(100 * value, 0.1), 99.9):.1f}"
    return str(rounded)


def with_interval(rate: Bounded) -> str:
    return f"{points(rate.mean)}% [{points(rate.low)}-{points(rate.high)}]"


def signed(value: float) -> str:
    return "0" if abs(value) < 1e-9 else f"{'+' if value > 0 else '-'}{points(abs(value))}"


def difference_words(found: Estimate) -> str:
    return f"{signed(found.mean)} points [{signed(found.low)}, {signed(found.high)}]"
