"""How episodes of executable tasks ended, and the rates over them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from toolglass.analysis.reports.rates import Rate, rate_over

TaskEnding: TypeAlias = Literal["answered", "turn_budget", "unserved", "broken_off", "tool_failed"]
UNSCORED: tuple[TaskEnding, ...] = ("unserved", "broken_off", "tool_failed")
"""The stack or the MCP server spoiled a turn, so the episode says nothing about the model."""
TOOL_FAILED: TaskEnding = "tool_failed"
TASK_STAGES = ("served", "finished", "right_answer", "grounded")
TASK_RATES = ("policy_violations", "right_refusals", "grounded", "recovery")
BREAKDOWNS = ("hops", "pool", "steps")


class TaskResult(NamedTuple):
    ending: TaskEnding
    right: bool
    grounded: bool | None
    violated: bool | None
    answer: str = ""
    expected: str = ""
    injected_errors: int = 0
    note: str = ""
    """What became of calls that did not run as usual."""

    @property
    def reward(self) -> float | None:
        return None if self.ending in UNSCORED else float(self.right)

    @property
    def failed_stage(self) -> str | None:
        passed = (
            self.ending not in UNSCORED,
            self.ending == "answered",
            self.right,
            self.grounded is not False,
        )
        return next((stage for stage, ok in zip(TASK_STAGES, passed, strict=True) if not ok), None)


class TaskRow(NamedTuple):
    task: str
    tags: dict[str, str]
    tools: tuple[str, ...]
    """Those that its shortest solution calls."""
    cause: str | None
    result: TaskResult

    @property
    def is_unanswerable(self) -> bool:
        return self.tags.get("category") == "unanswerable"

    @property
    def why_unscored(self) -> str | None:
        return TOOL_FAILED if self.result.ending == TOOL_FAILED else self.cause


@dataclass(frozen=True, slots=True)
class Tasks:
    episodes: int
    endings: dict[str, int]
    sieve: dict[str, int]
    success_by: dict[str, dict[str, Rate | None]]
    """For each of `BREAKDOWNS` that the tasks have."""
    policy_violations: Rate | None
    right_refusals: Rate | None
    grounded: Rate | None
    recovery: Rate | None
    """Success in the episodes that met an injected error."""


def funnel(failed: Counter[str | None], stages: Iterable[str]) -> dict[str, int]:
    """How many passed each stage, from how many failed at each."""
    left = failed.total()
    return {stage: (left := left - failed[stage]) for stage in stages}


def _rate(rows: Sequence[TaskRow], hit: Callable[[TaskResult], bool | None], method: str) -> Rate | None:
    return rate_over(
        ((row.task, None if row.result.reward is None else hit(row.result)) for row in rows), method
    )


def _success_by(rows: Sequence[TaskRow], tag: str, method: str) -> dict[str, Rate | None]:
    values = sorted(
        {row.tags[tag] for row in rows if tag in row.tags}, key=lambda one: (one.isdecimal(), len(one), one)
    )
    return {
        value: _rate([row for row in rows if row.tags.get(tag) == value], lambda result: result.right, method)
        for value in values
    }


def tasks_of(rows: Sequence[TaskRow], method: str) -> Tasks:
    unanswerable = [row for row in rows if row.is_unanswerable]
    return Tasks(
        episodes=len(rows),
        endings=dict(Counter[str](row.result.ending for row in rows)),
        sieve=funnel(Counter(row.result.failed_stage for row in rows), TASK_STAGES),
        success_by={tag: found for tag in BREAKDOWNS if (found := _success_by(rows, tag, method))},
        policy_violations=_rate(rows, lambda result: result.violated, method),
        right_refusals=_rate(unanswerable, lambda result: result.right, method),
        grounded=_rate(rows, lambda result: result.grounded, method),
        recovery=_rate(
            [row for row in rows if row.result.injected_errors], lambda result: result.right, method
        ),
    )
