"""The geometry of the charts, in percent of their size. The templates draw it as SVG."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import floor, log10
from typing import NamedTuple

from toolglass.analysis.reports.report import Group
from toolglass.analysis.reports.scorecard import Cell, tool_order
from toolglass.analysis.reports.timeline import Bucket, Timeline, VersionChange
from toolglass_adapters.model.codes import Outcome

FAMILIES = {
    "none": "Nothing failed",
    "stack": "The stack's fault",
    "model": "The model's fault",
    "harness": "The harness's fault",
    "undetermined": "Undetermined",
}
"""Colours go by blame, since an outcome alone does not say whose fault it is."""
_SHADES = 3
_LABEL_WIDTH = 0.4


class Segment(NamedTuple):
    blame: str
    outcome: str
    number: int
    start: float
    size: float
    shade: int


def percent(share: float) -> str:
    return f"{100 * share:.3f}%"


def segments(blames: Mapping[str, Mapping[str, int]]) -> Iterator[Segment]:
    total, start = sum(sum(outcomes.values()) for outcomes in blames.values()), 0
    for blame in FAMILIES:
        ranked = sorted(
            blames.get(blame, {}).items(), key=lambda item: (item[0] == Outcome.PROSE, -item[1], item[0])
        )
        for place, (outcome, number) in enumerate(ranked):
            yield Segment(blame, outcome, number, start / total, number / total, place % _SHADES)
            start += number


def ceiling(value: float) -> float:
    """A round number for the top of an axis."""
    power = 10.0 ** floor(log10(max(value, 1)))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= value)


class Column(NamedTuple):
    bucket: Bucket
    left: float
    width: float

    @property
    def middle(self) -> float:
        return self.left + self.width / 2

    def parts(self, top: float) -> Iterator[tuple[str, int, float, float]]:
        """Each blame's count, top and height. Faults stand on the axis, where they are easiest to compare."""
        below = 0
        for blame in sorted(FAMILIES, key=lambda name: name == "none"):
            if number := self.bucket.blames.get(blame):
                below += number
                yield blame, number, 1 - below / top, number / top


class TimeChart:
    def __init__(self, timeline: Timeline) -> None:
        buckets, self.step_us = timeline.buckets, timeline.step_us
        slots = max(len(buckets), 12)
        self.start_us, self.end_us = buckets[0].start_us, buckets[0].start_us + slots * timeline.step_us
        self.columns = [Column(bucket, index / slots, 1 / slots) for index, bucket in enumerate(buckets)]
        self.most = ceiling(max(sum(bucket.blames.values()) for bucket in buckets))
        self.slowest = ceiling(max(bucket.p95_ms or 0 for bucket in buckets))
        self.changes = [
            (one, (one.at_us - self.start_us) / (self.end_us - self.start_us)) for one in timeline.changes
        ]

    @property
    def labelled_changes(self) -> list[tuple[VersionChange, float]]:
        """The latest, and those before it that have room for a label."""
        found: list[tuple[VersionChange, float]] = []
        for change, x in reversed(self.changes):
            if not found or found[-1][1] - x > _LABEL_WIDTH:
                found.append((change, x))
        return found

    @property
    def step(self) -> str:
        seconds = self.step_us // 10**6
        size, unit = next(
            (size, unit)
            for size, unit in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
            if seconds >= size
        )
        return f"{seconds // size} {unit}"


def heat(share: float) -> int:
    """One of five steps, from the worst."""
    return sum(share >= edge for edge in (0.5, 0.7, 0.85, 0.95))


def by_tool(groups: Sequence[Group]) -> dict[str, list[Cell | None]]:
    """The rows of the heat map."""
    cards = [{cell.tool: cell for cell in group.scorecard or []} for group in groups]
    return {tool: [card.get(tool) for card in cards] for tool in sorted({*chain(*cards)}, key=tool_order)}
