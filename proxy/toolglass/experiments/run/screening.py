"""Chooses which set-ups go on from a sample to the whole suite."""

from collections.abc import Mapping
from typing import TypeVar

from toolglass.analysis.reports.rates import Rate

T = TypeVar("T")


def survivors(rates: Mapping[T, Rate], keep: int) -> set[T]:
    """The best few, and any other whose interval overlaps the leader's."""
    ranked = sorted(rates, key=lambda one: -rates[one].mean)
    return {
        one for place, one in enumerate(ranked) if place < keep or rates[one].high >= rates[ranked[0]].low
    }
