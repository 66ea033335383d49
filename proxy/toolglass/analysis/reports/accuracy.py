"""Rates against gold and rewards. The independent unit is the case, so its repeats are averaged first."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from toolglass.analysis.reports.rates import rate_of
from toolglass.analysis.reports.tasks import funnel
from toolglass.analysis.scoring.turn import STAGES
from toolglass.analysis.stats.differences import Estimate, added

SUCCESS = 1 - 1e-6
"""The reward from which an episode has succeeded."""


class Scored(NamedTuple):
    """The turns of one case that scored alike."""

    case: str
    expects_call: bool
    correct: bool | None
    failed_stage: str | None
    turns: int


@dataclass(frozen=True, slots=True)
class CaseRate:
    mean: float
    low: float
    high: float
    pooled: float
    hits: int
    n: int
    cases: int
    unanswered: int
    """Cases on which the model's answer is never known. They are outside the rate."""
    worst: float
    """The mean over all cases, if every unanswered turn had been wrong."""


@dataclass(frozen=True, slots=True)
class Balanced:
    mean: float
    low: float
    high: float
    worst: float


@dataclass(frozen=True, slots=True)
class Accuracy:
    tcr: CaseRate | None
    ocr: CaseRate | None
    bta: Balanced | None
    cases: int
    unanswered: int
    sieve: dict[str, int]
    """The turns that wanted a call, and how many of them passed each stage."""
    restraint: dict[str, int]
    """The turns that wanted none, how many were served, and how many held back."""


def _case_rate(rows: list[Scored], hit_when: bool, method: str) -> CaseRate | None:
    answered: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    turns, right = Counter[str](), Counter[str]()
    for row in rows:
        turns[row.case] += row.turns
        right[row.case] += row.turns * bool(row.correct)
        if row.correct is not None:
            answered[row.case][0] += row.turns * (row.correct == hit_when)
            answered[row.case][1] += row.turns
    rate = rate_of(answered, len(turns), method)
    if rate is None:
        return None
    surely_right = math.fsum(right[case] / turns[case] for case in turns) / len(turns)
    worst = surely_right if hit_when else 1 - surely_right
    return CaseRate(
        rate.mean, rate.low, rate.high, rate.pooled, rate.hits, rate.n, rate.episodes, rate.left_out, worst
    )


def balanced(tcr: CaseRate, ocr: CaseRate) -> Balanced:
    """BTA, from TCR and OCR.

    The two kinds of case are independent, so the distances to each end add in quadrature.
    """
    held_back = Estimate(1 - ocr.mean, 1 - ocr.high, 1 - ocr.low)
    both = added(Estimate(tcr.mean, tcr.low, tcr.high), held_back, 0.5)
    return Balanced(both.mean, both.low, both.high, (tcr.worst + 1 - ocr.worst) / 2)


def _funnel(rows: list[Scored], stages: Iterable[str]) -> dict[str, int]:
    failed = Counter[str | None]()
    for row in rows:
        failed[row.failed_stage] += row.turns
    return {"turns": failed.total()} | funnel(failed, stages)


def accuracy_of(rows: list[Scored], method: str) -> Accuracy:
    calls, others = [row for row in rows if row.expects_call], [row for row in rows if not row.expects_call]
    tcr, ocr = _case_rate(calls, True, method), _case_rate(others, False, method)
    cases, answered = {row.case for row in rows}, {row.case for row in rows if row.correct is not None}
    restraint = _funnel(others, STAGES[:2])
    restraint["held_back"] = restraint.pop("attempted")
    bta = balanced(tcr, ocr) if tcr and ocr else None
    return Accuracy(tcr, ocr, bta, len(cases), len(cases - answered), _funnel(calls, STAGES), restraint)


@dataclass(frozen=True, slots=True)
class Success:
    mean: float
    low: float
    high: float
    hits: int
    n: int
    tasks: int
    mean_reward: float
    pass_k: dict[str, float]
    """The chance that k trials of a task all succeed, for each k that every task has trials for."""


def success_of(rewards: Mapping[str, list[float]], method: str) -> Success | None:
    """The rate of success, from the rewards of each task's episodes."""
    tallies = {
        task: [sum(reward >= SUCCESS for reward in found), len(found)] for task, found in rewards.items()
    }
    rate = rate_of(tallies, len(tallies), method)
    if rate is None:
        return None
    pass_k = {
        str(k): math.fsum(math.comb(hits, k) / math.comb(n, k) for hits, n in tallies.values()) / len(tallies)
        for k in range(1, min(16, *(n for _, n in tallies.values())) + 1)
    }
    mean_reward = math.fsum(math.fsum(found) / len(found) for found in rewards.values()) / len(rewards)
    return Success(rate.mean, rate.low, rate.high, rate.hits, rate.n, len(tallies), mean_reward, pass_k)
