"""Compares two sides on one rate. Every front end shows this one structure."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean

from toolglass.analysis.compare import pairing
from toolglass.analysis.compare.pairing import ChangedCase, Pair, PairedBy, Row
from toolglass.analysis.reports.rates import COUNTING_PROSE
from toolglass.analysis.stats.differences import Answer, Estimate, added, answer, estimate, paired
from toolglass.analysis.stats.sampling import Budget, by_quota, quotas
from toolglass.util.defaults import RATE
from toolglass.util.text import count
from toolglass_adapters.wire.jsonio import JsonObject

_FACTORS = {"model": "model", "stack": "stack", "stack_version": "version", "channel": "channel"}
_MAIN_RATES = ("bta", "tcr", "success", "ocr", "flip_rate", RATE)
"""BTA leads, since calling every time raises TCR, and never calling lowers OCR."""


@dataclass(frozen=True, slots=True)
class Measure:
    a: float
    b: float
    difference: Estimate
    units: int
    pairs: int = 0


@dataclass(frozen=True, slots=True)
class Noise:
    """What changes when nothing was changed."""

    source: str
    changed: int
    turns: int
    difference: Estimate | None


@dataclass(frozen=True, slots=True)
class BudgetState:
    budget: int
    tasks: int
    finished: int
    uncovered: list[str]
    """The groups that have less than their share."""

    @property
    def ready(self) -> bool:
        return self.finished >= self.budget and not self.uncovered


@dataclass(frozen=True, slots=True)
class EarlyStop:
    """What the betting test of `replay --until-decided` found."""

    decided: bool
    within_margin: bool
    units: int
    sent: int
    budget: int
    saved: float


@dataclass(frozen=True, slots=True)
class OtherRate:
    rate: str
    measure: Measure
    verdict: Answer


@dataclass(frozen=True, slots=True)
class FailedTurns:
    """The turns of each side in which a fault reached the harness."""

    cause: str | None
    """None for any."""
    a: int
    b: int


@dataclass(slots=True)
class Comparison:
    """Side B against side A, on one rate."""

    names: tuple[str, str]
    setups: tuple[list[str], list[str]]
    rate: str
    margin: float
    differs_in: list[str]
    paired_by: PairedBy | None = None
    measure: Measure | None = None
    verdict: Answer = "undecided"
    left_out: int = 0
    """Pairs on which the rate is undefined for a side."""
    unpaired: int = 0
    unanswered: int = 0
    """Turns that are left out because the stack was down or busy."""
    transitions: dict[tuple[str, str], list[tuple[str, str]]] = field(default_factory=dict)
    noise: Noise | None = None
    partial: BudgetState | None = None
    stopping: EarlyStop | None = None
    cautions: list[str] = field(default_factory=list)
    others: list[OtherRate] = field(default_factory=list)
    """The other main rates, where none was asked for."""
    to_wrong: list[ChangedCase] = field(default_factory=list)
    to_right: list[ChangedCase] = field(default_factory=list)
    turns: tuple[int, int] = (0, 0)
    failed: list[FailedTurns] = field(default_factory=list)
    """In all, and then by cause, with the commonest first. It is empty if no turn failed."""
    outcomes: tuple[Mapping[str, int], Mapping[str, int]] = ({}, {})
    cells: list[tuple[dict[str, str | None], "Comparison"]] = field(default_factory=list)
    """With a pivot: the same comparison within each group that both sides have."""

    @property
    def shows_a_difference(self) -> bool:
        return any(one != "undecided" for one in (self.verdict, *(other.verdict for other in self.others)))

    @property
    def warnings(self) -> list[str]:
        if not self.paired_by or self.unpaired <= self.unanswered or self.partial or self.stopping:
            return self.cautions
        return [
            *self.cautions,
            f"Only one side has {count(self.unpaired, self.paired_by)}. If the other was stopped "
            "because of its "
            "results, this interval is too confident: use --budget, or the answer of `replay "
            "--until-decided`.",
        ]

    def as_json(self) -> JsonObject:
        measure, parts = (
            self.measure,
            {"noise": self.noise, "partial": self.partial, "stopping": self.stopping},
        )
        return {
            "verdict": self.verdict,
            "rate": self.rate,
            "margin": self.margin,
            "a": {"name": self.names[0], "setups": self.setups[0], "mean": measure and measure.a},
            "b": {"name": self.names[1], "setups": self.setups[1], "mean": measure and measure.b},
            "difference": measure and asdict(measure.difference),
            "paired_by": self.paired_by,
            "pairs": measure.pairs if measure else 0,
            "units": measure.units if measure else 0,
            "left_out": self.left_out,
            "unpaired": self.unpaired,
            "unanswered": self.unanswered,
            "transitions": [
                {"from": a, "to": b, "count": len(ids)} for (a, b), ids in self.transitions.items()
            ],
            "turns": dict(zip("ab", self.turns, strict=True)),
            "failed": [asdict(one) for one in self.failed],
            "differs_in": self.differs_in,
            "others": [
                {"rate": one.rate, "verdict": one.verdict, **asdict(one.measure)} for one in self.others
            ],
            "right_to_wrong": [one._asdict() for one in self.to_wrong],
            "wrong_to_right": [one._asdict() for one in self.to_right],
            **{name: part and asdict(part) for name, part in parts.items()},
            "warnings": self.warnings,
            "cells": [{"key": key, **one.as_json()} for key, one in self.cells],
        }


def gain_sign(rate: str) -> int:
    """1 if more of a rate is better, and -1 if less is.

    OCR counts unwanted calls, and the flip rate answers that went wrong, so there less is better.
    """
    return -1 if rate in ("ocr", "flip_rate") else 1


def _answer(rate: str, measure: Measure, margin: float) -> Answer:
    return answer(measure.difference if gain_sign(rate) > 0 else -measure.difference, margin)


def _paired_measure(pairs: Sequence[Pair], rate: str) -> Measure | None:
    units, used = pairing.unit_values(pairs, rate)
    if not units:
        return None
    before, after = zip(*units.values(), strict=True)
    return Measure(fmean(before), fmean(after), paired([b - a for a, b in units.values()]), len(units), used)


def _unpaired_measure(a: Sequence[Row], b: Sequence[Row], rate: str) -> Measure | None:
    before, after = (
        [
            value
            for rows in pairing.by_unit(side).values()
            if (value := pairing.value_of(rows, rate)) is not None
        ]
        for side in (a, b)
    )
    if not before or not after:
        return None
    return Measure(
        fmean(before), fmean(after), added(estimate(after), -estimate(before)), len(before) + len(after)
    )


def _measure(a: Sequence[Row], b: Sequence[Row], pairs: Sequence[Pair] | None, rate: str) -> Measure | None:
    if rate == "flip_rate":  # a pair counts only where both sides had the original right
        a, b = pairing.able_to_flip(a), pairing.able_to_flip(b)
        ids = {row.id for row in (*a, *b)}
        pairs = pairs and [pair.among(ids) for pair in pairs]
    if rate != "bta":
        return _unpaired_measure(a, b, rate) if pairs is None else _paired_measure(pairs, rate)
    tcr, ocr = _measure(a, b, pairs, "tcr"), _measure(a, b, pairs, "ocr")
    if tcr is None or ocr is None:
        return None
    sides = (tcr.a + 1 - ocr.a) / 2, (tcr.b + 1 - ocr.b) / 2
    return Measure(
        *sides, added(tcr.difference, -ocr.difference, 0.5), tcr.units + ocr.units, tcr.pairs + ocr.pairs
    )


def _verdict(
    a: Sequence[Row], b: Sequence[Row], pairs: Sequence[Pair] | None, found: OtherRate, margin: float
) -> Answer:
    """Prose that cannot be judged decides nothing: the answer must hold without it too."""
    if found.rate not in COUNTING_PROSE or not any(row.kind.is_undecided_prose for row in (*a, *b)):
        return found.verdict
    a, b = ([row for row in side if not row.kind.is_undecided_prose] for side in (a, b))
    ids = {row.id for row in (*a, *b)}
    without = _measure(a, b, pairs and [pair.among(ids) for pair in pairs], found.rate)
    return found.verdict if without and _answer(found.rate, without, margin) == found.verdict else "undecided"


def _failed_turns(a: Sequence[Row], b: Sequence[Row]) -> list[FailedTurns]:
    before, after = (Counter(row.cause for row in side if row.kind.is_failed_turn) for side in (a, b))
    causes = [FailedTurns(cause, before[cause], after[cause]) for cause, _ in (before + after).most_common()]
    return [FailedTurns(None, before.total(), after.total()), *causes] if causes else []


def differences_in_setup(a: Sequence[Row], b: Sequence[Row]) -> list[str]:
    """What is not known differs from nothing. Another stack has another version, which is one change."""
    setups = [{row.setup for row in side} for side in (a, b)]
    found = []
    for attribute, name in _FACTORS.items():
        before, after = ({getattr(setup, attribute) for setup in side} - {None} for side in setups)
        if before and after and before != after and not (name == "version" and "stack" in found):
            found.append(name)
    before, after = ({row.upstream for row in side} - {None} for side in (a, b))
    if not found and before and after and before != after:
        return ["upstream"]
    return found


def _noise(source: str, a: Sequence[Row], b: Sequence[Row], rate: str) -> Noise | None:
    if (by := pairing.paired_by(a, b)) is None:
        return None
    pairs = pairing.pairs_of(a, b, by)
    changes, measure = pairing.transitions_of(pairs), _measure(a, b, pairs, rate)
    changed = sum(len(ids) for (before, after), ids in changes.items() if before != after)
    return Noise(source, changed, sum(map(len, changes.values())), measure.difference if measure else None)


def _noise_floor(
    found: Comparison, a: Sequence[Row], b: Sequence[Row], repeat: Sequence[Row]
) -> Noise | None:
    # Equal names do not make equal set-ups, so only a replay is sure to be a repeat.
    is_a_repeat = found.paired_by == "request" or not (found.to_wrong or found.to_right)
    if is_a_repeat and not (found.differs_in or found.shows_a_difference):
        return _noise("these two sides, which name the same set-up", a, b, found.rate)
    own = {row.id for row in b}
    candidates = [
        (f"a replay of {found.names[0]} on its own set-up", a, [row for row in repeat if row.id not in own])
    ]
    candidates += [
        (f"the repeats within {name}", *pairing.own_repeats(side))
        for name, side in zip(found.names, (a, b), strict=True)
        if len({row.setup for row in side}) == 1
    ]
    return next(filter(None, (_noise(*candidate, found.rate) for candidate in candidates)), None)


def _at_budget(found: Comparison, pairs: list[Pair], budget: Budget) -> list[Pair]:
    """The pairs that a decision at a budget rests on.

    After ParEvalLayer (arXiv 2608.02444): one look at a preset budget, with each group's share.
    """
    sides: dict[str, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for pair in pairs:
        sides[pair.unit][0].extend(pair.a)
        sides[pair.unit][1].extend(pair.b)
    groups = pairing.strata_of({unit: a + b for unit, (a, b) in sides.items()})
    finished = {pair.unit for pair in pairs if pair.whole}
    size, held = budget.of(len(groups)), Counter(groups[unit] for unit in finished)
    short = [name or "(none)" for name, least in sorted(quotas(groups, size).items()) if held[name] < least]
    found.partial = BudgetState(size, len(groups), len(finished), short)
    # The first to finish, so that the sample stays the same however much more arrives.
    order = sorted(finished, key=lambda unit: max(min(row.arrival for row in side) for side in sides[unit]))
    chosen = set(by_quota(groups, size, order))
    return [pair for pair in pairs if pair.unit in chosen]


def _warn(found: Comparison, a: Sequence[Row], b: Sequence[Row]) -> None:
    if len(found.differs_in) > 1:
        changed = " and ".join([", ".join(found.differs_in[:-1]), found.differs_in[-1]])
        found.cautions.append(
            f"The sides differ in {changed}, so the difference belongs to none of them alone."
        )
    if found.unanswered:
        found.cautions.append(
            f"{count(found.unanswered, 'turn')} found the stack down or busy. They are left out."
        )
    prose = [sum(row.kind.is_turn and row.kind.is_undecided_prose for row in side) for side in (a, b)]
    if any(prose) and found.rate in (RATE, *COUNTING_PROSE):
        found.cautions.append(
            f"Nothing says whether a call was due in {count(prose[0], 'prose turn')} of A and {prose[1]:,} "
            "of B, so they do not decide the answer. Attach gold with `toolglass label`."
        )
    if found.measure is None:
        if found.paired_by:
            found.cautions.append(f"No pair has a defined {found.rate} on both sides.")
        else:
            found.cautions.append(f"A side lacks a defined {found.rate}.")
    if found.rate == "flip_rate":
        found.cautions.append(
            "The flip rate needs the original and the polluted views, and here counts only the cases whose "
            "original both sides had right. So it can differ from each side's own report."
        )
    if found.paired_by is None:
        found.cautions.append(
            "The sides share no case or replayed request, so they may differ in their tasks too."
        )
    suites = [{row.suite for row in side if row.suite} for side in (a, b)]
    if found.paired_by == "case" and all(suites) and not suites[0] & suites[1]:
        found.cautions.append("The sides ran suites of different names, whose cases were paired by id alone.")


def compare(
    names: tuple[str, str],
    a: Sequence[Row],
    b: Sequence[Row],
    rate: str | None,
    margin: float,
    budget: Budget | None = None,
    repeat: Sequence[Row] = (),
) -> Comparison:
    """Compares side `b` with side `a`. `repeat` is a replay of `a` on its own set-up, if there is one.

    With no `rate`, the first of the main rates that both sides have leads, and the others follow it.
    """
    setups = [sorted(map(str, {row.setup for row in side})) for side in (a, b)]
    found = Comparison(
        names,
        (setups[0], setups[1]),
        rate or RATE,
        margin,
        differences_in_setup(a, b),
        pairing.paired_by(a, b),
    )
    pairs, found.unanswered = None, sum(row.kind.is_turn and not row.answered for row in (*a, *b))
    a, b, repeat = ([row for row in side if row.answered] for side in (a, b, repeat))
    if found.paired_by:
        pairs = pairing.pairs_of(a, b, found.paired_by)
        found.unpaired = sum(not pair.whole for pair in pairs)
        pairs = [pair for pair in (_at_budget(found, pairs, budget) if budget else pairs) if pair.whole]
        found.transitions = pairing.transitions_of(pairs)
        found.to_wrong, found.to_right = pairing.changed_cases(pairs)
    can_answer = found.partial.ready if found.partial else not budget
    measured = [
        OtherRate(name, measure, _answer(name, measure, margin) if can_answer else "undecided")
        for name in ([rate] if rate else _MAIN_RATES)
        if (measure := _measure(a, b, pairs, name))
    ]
    if measured:
        lead, *found.others = measured
        found.rate, found.measure, found.verdict = (
            lead.rate,
            lead.measure,
            _verdict(a, b, pairs, lead, margin),
        )
    shown = (
        (a, b) if pairs is None else [[row for one in pairs for row in getattr(one, side)] for side in "ab"]
    )
    found.turns = sum(row.kind.is_turn for row in shown[0]), sum(row.kind.is_turn for row in shown[1])
    found.failed = _failed_turns(*shown)
    before, after = (Counter(row.kind.outcome for row in side) for side in shown)
    found.outcomes = before, after
    found.left_out = len(pairs) - (found.measure.pairs if found.measure else 0) if pairs else 0
    found.noise = _noise_floor(found, a, b, repeat)
    _warn(found, a, b)
    return found
