"""Lays the channels of one set-up side by side, and names a best one only where the intervals do."""

from collections.abc import Mapping
from dataclasses import dataclass

from toolglass.analysis.reports.rates import Rate

RATE = "delivered"
"""It is defined on every channel, a refused one too, and is what the harness gains or loses."""


@dataclass(frozen=True, slots=True)
class ChannelComparison:
    key: dict[str, str | None]
    rates: dict[str, Rate]
    best: str | None
    """The channel whose interval lies above all the others'."""
    behind: list[str]
    """The channels whose interval lies below some other's."""

    @property
    def verdict(self) -> str:
        if self.best:
            return f"{self.best} did best."
        if not self.behind:
            return "The intervals overlap, so no channel is shown to be better."
        leaders = ", ".join(name for name in self.rates if name not in self.behind)
        return f"No single best: the intervals of {leaders} overlap. Behind: {', '.join(self.behind)}."


def compare_channels(key: dict[str, str | None], rates: Mapping[str, Rate]) -> ChannelComparison:
    highest_low = max(rate.low for rate in rates.values())
    behind = [name for name, rate in rates.items() if rate.high < highest_low]
    leaders = [name for name in rates if name not in behind]
    return ChannelComparison(key, dict(rates), leaders[0] if len(leaders) == 1 else None, behind)
