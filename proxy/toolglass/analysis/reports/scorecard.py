"""The model and tool scorecard: four parts for each tool, their weighted score, and what to do about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from toolglass.analysis.reports.accuracy import SUCCESS
from toolglass.analysis.reports.flips import CaseTurn, after_a_right_original
from toolglass.analysis.reports.rates import Rate, rate_over
from toolglass.analysis.reports.tasks import TaskRow
from toolglass.analysis.stats.differences import Estimate
from toolglass.config.sections import Scorecard

PARTS = ("routing", "arguments", "end_to_end", "consistency")
ALL_TOOLS, NO_CALL = "(all)", "(no call)"
_BEFORE_ARGUMENTS = ("attempted", "parsed", "right_tool")


@dataclass(frozen=True, slots=True)
class Mark:
    name: str
    """`eliminated`, `watch` or `alert`."""
    part: str
    certain: bool
    """The whole interval is below the threshold, and not only the mean."""


@dataclass(slots=True)
class Cell:
    tool: str
    core: bool
    trials: int
    unanswered: int
    spoiled: str | None = None
    """What the stack did, if that leaves at least half of the trials unanswered. There is then no score."""
    parts: dict[str, Rate | None] = field(default_factory=lambda: dict.fromkeys(PARTS))
    score: Estimate | None = None
    weight: float = 0
    """The share of the weights whose parts are not missing."""
    marks: list[Mark] = field(default_factory=list)
    tasks: int = 0
    """How many of the trials are tasks, and not single turns."""


def _end_to_end(turns: Sequence[CaseTurn], rewards: Mapping[str, float]) -> Iterator[tuple[str, bool | None]]:
    """Whether each episode succeeded.

    An episode's reward decides, or else whether all of its turns with gold were right.
    """
    episodes: dict[str, list[CaseTurn]] = defaultdict(list)
    for turn in turns:
        episodes[turn.episode].append(turn)
    for episode, found in episodes.items():
        answers = {turn.correct for turn in found}
        known = None if None in answers else False not in answers
        yield (
            found[0].family,
            rewards[episode] >= SUCCESS if episode in rewards and known is not None else known,
        )


def _parts(
    turns: Sequence[CaseTurn], tasks: Sequence[TaskRow], rewards: Mapping[str, float], method: str
) -> dict[str, Rate | None]:
    plain = [turn for turn in turns if turn.view not in ("polluted", "oracle")]
    answered = [turn for turn in plain if turn.correct is not None]
    routed = [turn for turn in answered if turn.tools and turn.failed_stage not in _BEFORE_ARGUMENTS]
    done = [(row.task, None if row.result.reward is None else row.result.right) for row in tasks]
    trials: dict[str, Sequence[tuple[str, bool | None]]] = {
        "routing": [(turn.family, turn.failed_stage not in _BEFORE_ARGUMENTS) for turn in answered],
        "arguments": [(turn.family, turn.correct) for turn in routed],
        "end_to_end": [*_end_to_end(plain, rewards), *done],
        "consistency": [
            (one.family, one.correct) for one in after_a_right_original(turns) if one.view == "polluted"
        ],
    }
    return {part: rate_over(found, method) for part, found in trials.items()}


def _grade(cell: Cell, rules: Scorecard) -> None:
    """Gives a cell its score and its marks.

    The parts share their cases, so the score's ends are the weighted ends: wide rather than wrong.
    """
    weights: dict[str, float] = rules.weights.model_dump()
    present = [(weights[part], rate) for part, rate in cell.parts.items() if rate]
    if weight := sum(share for share, _ in present):
        ends = (
            sum(share * getattr(rate, end) for share, rate in present) / weight
            for end in ("mean", "low", "high")
        )
        cell.score, cell.weight = Estimate(*ends), weight / sum(weights.values())
    for name, part, threshold in (
        ("eliminated", "end_to_end", rules.eliminate_below),
        ("watch", "arguments", rules.watch_below),
        ("alert", "routing", rules.alert_below if cell.core else 0),
    ):
        if (rate := cell.parts[part]) and rate.mean < threshold - 1e-9:
            cell.marks.append(Mark(name, part, rate.high < threshold))


def tool_order(tool: str) -> tuple[bool, bool, str]:
    return tool != ALL_TOOLS, tool == NO_CALL, tool


def scorecard_of(
    turns: Sequence[CaseTurn],
    tasks: Sequence[TaskRow],
    rewards: Mapping[str, float],
    rules: Scorecard,
    method: str,
) -> list[Cell]:
    """A cell for each tool.

    A case or task counts for each tool that it needs. `turns` are in starting order.
    """
    by_tool: dict[str, tuple[list[CaseTurn], list[TaskRow]]] = defaultdict(lambda: ([], []))
    for turn in turns:
        for tool in (ALL_TOOLS, *(turn.tools or [NO_CALL])):
            by_tool[tool][0].append(turn.for_tool(tool))
    for task in tasks:
        for tool in (ALL_TOOLS, *task.tools, *[NO_CALL] * task.is_unanswerable):
            by_tool[tool][1].append(task)
    cells = []
    for tool, (its_turns, its_tasks) in sorted(by_tool.items(), key=lambda item: tool_order(item[0])):
        lost = Counter(turn.cause for turn in its_turns if turn.correct is None)
        lost.update(task.why_unscored for task in its_tasks if task.result.reward is None)
        core = tool in rules.core_tools if rules.core_tools else tool not in (ALL_TOOLS, NO_CALL)
        cells.append(cell := Cell(tool, core, len(its_turns) + len(its_tasks), lost.total()))
        cell.tasks = len(its_tasks)
        if 2 * cell.unanswered >= cell.trials:
            cell.spoiled = lost.most_common(1)[0][0] or "not served"
        else:
            cell.parts = _parts(its_turns, its_tasks, rewards, method)
            _grade(cell, rules)
    return cells
