"""What misleading history does to answers that were right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from toolglass.analysis.reports.accuracy import Balanced, CaseRate, Scored, accuracy_of
from toolglass.analysis.reports.rates import Rate, rate_over

VIEWS = ("original", "polluted", "oracle")


class CaseTurn(NamedTuple):
    """One turn with gold."""

    family: str
    """Its original, if it is a view of one, or else its case."""
    episode: str
    tools: tuple[str, ...]
    """Those that its gold calls."""
    view: str | None
    intervention: str | None
    correct: bool | None
    failed_stage: str | None
    cause: str | None
    tool_stages: Mapping[str, str | None] = {}
    """The stage that a tool's own calls fail, where the turn has calls of other tools too."""

    def for_tool(self, tool: str) -> "CaseTurn":
        if tool not in self.tool_stages:
            return self
        return self._replace(correct=self.tool_stages[tool] is None, failed_stage=self.tool_stages[tool])


class _Answered(Protocol):
    @property
    def family(self) -> str | None: ...
    @property
    def view(self) -> str | None: ...
    @property
    def correct(self) -> bool | None: ...


T = TypeVar("T", bound=_Answered)


@dataclass(frozen=True, slots=True)
class View:
    tcr: CaseRate | None
    ocr: CaseRate | None
    bta: Balanced | None


@dataclass(frozen=True, slots=True)
class Pollution:
    views: dict[str, View]
    flip_rate: Rate | None
    repeat_flip_rate: Rate | None
    interventions: dict[str, Rate | None]


def after_a_right_original(turns: Sequence[T]) -> Iterator[T]:
    """The other answered turns of each case whose first answer to the original was right.

    Taking the first, and not any, selects the same cases for a polluted view as for a plain repeat.
    """
    first: dict[str | None, T] = {}
    for turn in turns:
        if turn.view == "original" and turn.correct is not None:
            first.setdefault(turn.family, turn)
    for turn in turns:
        if (
            (anchor := first.get(turn.family))
            and anchor.correct
            and turn is not anchor
            and turn.correct is not None
        ):
            yield turn


def _flips(turns: Iterable[CaseTurn], method: str) -> Rate | None:
    return rate_over(((turn.family, not turn.correct) for turn in turns), method)


def pollution_of(turns: Sequence[CaseTurn], method: str) -> Pollution | None:
    """The rates of each view, and the flip rates. `turns` are in starting order."""
    scored: dict[str | None, list[Scored]] = defaultdict(list)
    for turn in turns:
        scored[turn.view].append(Scored(turn.family, bool(turn.tools), turn.correct, turn.failed_stage, 1))
    if not scored["original"] or not scored["polluted"]:
        return None
    accuracies = {view: accuracy_of(scored[view], method) for view in VIEWS if scored[view]}
    later = list(after_a_right_original(turns))
    names = dict.fromkeys(turn.intervention or "(none)" for turn in turns if turn.view == "polluted")
    polluted = [turn for turn in later if turn.view == "polluted"]
    return Pollution(
        {view: View(found.tcr, found.ocr, found.bta) for view, found in accuracies.items()},
        _flips(polluted, method),
        _flips((turn for turn in later if turn.view == "original"), method),
        {
            name: _flips((one for one in polluted if (one.intervention or "(none)") == name), method)
            for name in sorted(names)
        },
    )
