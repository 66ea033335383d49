"""Pairs the turns of two sides, and clusters the pairs into independent units."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from statistics import fmean
from typing import Literal, NamedTuple, TypeAlias

from toolglass.analysis.reports.accuracy import SUCCESS
from toolglass.analysis.reports.findings import Setup
from toolglass.analysis.reports.flips import after_a_right_original
from toolglass.analysis.reports.rates import RATES, TurnClass, hits_of
from toolglass.errors import ToolglassError

PairedBy: TypeAlias = Literal["request", "case"]
TURN_RATES = (*RATES, "tcr", "ocr")
ALL_RATES = (*TURN_RATES, "bta", "success")
COMPARED_RATES = (*ALL_RATES, "flip_rate")


class Row(NamedTuple):
    """One counted exchange."""

    id: str
    episode: str
    origin: str
    """The episode of the request that it replays, or else its own."""
    turn: int
    """Its turn in `origin`."""
    case: str | None
    family: str | None
    """Its case's original, if that is one of several views, or else its case."""
    view: str | None
    suite: str | None
    group: str | None
    """Its stratum, for a decision from part of a run."""
    upstream: str | None
    arrival: int
    answered: bool
    """The stack was reached, and not busy."""
    setup: Setup
    kind: TurnClass
    expects_call: bool | None
    correct: bool | None
    reward: float | None
    cause: str | None


def hit_of(row: Row, rate: str) -> bool | None:
    """Whether a row is a hit, or None if it is outside the rate's denominator."""
    if rate in RATES:
        return hits_of(row.kind, "default").get(rate)
    if rate == "success":
        return None if row.reward is None else row.reward >= SUCCESS
    if rate == "flip_rate":  # of rows that `able_to_flip` gave
        return not row.correct
    if row.correct is None or not row.kind.is_turn or row.expects_call != (rate == "tcr"):
        return None
    return row.correct == (rate == "tcr")


def able_to_flip(rows: Iterable[Row]) -> list[Row]:
    """The answered polluted turns of the cases whose original was answered rightly."""
    later = after_a_right_original([row for row in rows if row.kind.is_turn])
    return [row for row in later if row.view == "polluted"]


def value_of(rows: Iterable[Row], rate: str) -> float | None:
    """The mean over the rows' episodes, so that repeats are averaged first."""
    hits: dict[str, list[bool]] = defaultdict(list)
    for row in rows:
        if (hit := hit_of(row, rate)) is not None:
            hits[row.episode].append(hit)
    return fmean([fmean(found) for found in hits.values()]) if hits else None


def _first_cases(rows: Iterable[Row]) -> dict[str, str]:
    return {row.origin: row.family for row in sorted(rows, key=lambda row: -row.turn) if row.family}


def by_unit(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows of each independent unit.

    Turns of one episode are not independent, and neither are episodes of one case.
    """
    cases, units = _first_cases(rows), defaultdict(list)
    for row in rows:
        units[f"case {cases[row.origin]}" if row.origin in cases else row.origin].append(row)
    return units


def strata_of(units: dict[str, list[Row]]) -> dict[str, str]:
    return {unit: next((row.group for row in rows if row.group), "") for unit, rows in units.items()}


@dataclass(slots=True)
class Pair:
    unit: str
    a: list[Row] = field(default_factory=list)
    b: list[Row] = field(default_factory=list)

    @property
    def whole(self) -> bool:
        return bool(self.a and self.b)

    def among(self, ids: Collection[str]) -> "Pair":
        return Pair(self.unit, *([row for row in side if row.id in ids] for side in (self.a, self.b)))

    def transitions(self) -> Iterator[tuple[Row, Row]]:
        """Each turn of one side with its turn of the other.

        Turn by turn. Where one side has more repeats, each meets one of the other's in rotation.
        """
        steps: dict[int, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
        for side, rows in enumerate((self.a, self.b)):
            for row in rows:
                if row.kind.is_turn:
                    steps[row.turn][side].append(row)
        for before, after in steps.values():
            for _, one, other in zip(range(max(len(before), len(after))), cycle(before), cycle(after)):
                yield one, other


def paired_by(a: Sequence[Row], b: Sequence[Row]) -> PairedBy | None:
    if {row.origin for row in a} & {row.origin for row in b} and not {row.episode for row in a} & {
        row.episode for row in b
    }:
        return "request"
    return "case" if {row.case for row in a if row.case} & {row.case for row in b} else None


def pairs_of(a: Sequence[Row], b: Sequence[Row], by: PairedBy) -> list[Pair]:
    """The pairs of two sides, those that lack a side too."""
    pairs: dict[object, Pair] = {}
    for side, rows in (("a", a), ("b", b)):
        for unit, members in by_unit(rows).items():
            for row in members:
                key = (row.origin, row.turn) if by == "request" else f"case {row.case}" if row.case else unit
                getattr(pairs.setdefault(key, Pair(unit)), side).append(row)
    return list(pairs.values())


def unit_values(pairs: Iterable[Pair], rate: str) -> tuple[dict[str, tuple[float, float]], int]:
    """Each unit's rate on both sides, over the pairs that have it on both, and how many pairs do."""
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for pair in pairs:
        before, after = value_of(pair.a, rate), value_of(pair.b, rate)
        if before is not None and after is not None:
            found[pair.unit].append((before, after))
    means = {
        unit: (fmean([one[0] for one in both]), fmean([one[1] for one in both]))
        for unit, both in found.items()
    }
    return means, sum(map(len, found.values()))


def transitions_of(pairs: Iterable[Pair]) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """The ids on both sides, for each outcome and the one that it became. The commonest comes first."""
    found = defaultdict(list)
    for before, after in (turns for pair in pairs for turns in pair.transitions()):
        found[before.kind.outcome, after.kind.outcome].append((before.id, after.id))
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


class ChangedCase(NamedTuple):
    case: str
    a: str
    """An exchange that shows it on each side."""
    b: str


def _mostly(rows: Iterable[Row]) -> tuple[bool, Row] | None:
    """Whether most of a case's repeats are right, by gold or else by reward, and one that is so."""
    turns = [row for row in rows if row.kind.is_turn]
    judged = [(row.correct, row) for row in turns if row.correct is not None] or [
        (row.reward >= SUCCESS, row)
        for row in {row.episode: row for row in turns}.values()
        if row.reward is not None
    ]
    lead = sum(1 if is_right else -1 for is_right, _ in judged)
    return next((one for one in judged if one[0] == (lead > 0)), None) if lead else None


def changed_cases(pairs: Iterable[Pair]) -> tuple[list[ChangedCase], list[ChangedCase]]:
    """Those that went from right to wrong, and those that went from wrong to right."""
    was_right: dict[bool, list[ChangedCase]] = {True: [], False: []}
    for pair in pairs:
        before, after = _mostly(pair.a), _mostly(pair.b)
        if before and after and before[0] != after[0]:
            was_right[before[0]].append(ChangedCase(before[1].case or pair.unit, before[1].id, after[1].id))
    return sorted(was_right[True]), sorted(was_right[False])


def own_repeats(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """A side against itself: the first episode of each case or request, and the second."""
    halves: tuple[list[Row], list[Row]] = [], []
    for members in by_unit(rows).values():
        for case in dict.fromkeys(row.case for row in members):
            episodes = list(dict.fromkeys(row.episode for row in members if row.case == case))
            for half, episode in zip(halves, episodes if len(episodes) > 1 else [], strict=False):
                half.extend(row for row in members if row.episode == episode and row.case == case)
    return halves


def checked_rate(rate: str, among: Sequence[str] = ALL_RATES) -> str:
    name = rate.strip().lower().replace("-", "_").replace(" ", "_")
    if name not in among:
        raise ToolglassError(f"there is no rate {rate!r} here; choose from {', '.join(among)}")
    return name
