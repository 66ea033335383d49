"""Whether a model's raw reply is right, by the rules that score recorded traffic, and how many are."""

from dataclasses import dataclass, field
from statistics import fmean

from toolglass.analysis.scoring.turn import Turn, scores
from toolglass.analysis.stats.format import points
from toolglass.api.judging import classify
from toolglass_adapters.formats.gold import Gold


@dataclass(frozen=True, slots=True)
class TrainScore:
    """How many cases a model answered rightly, taking its likeliest tokens."""

    right: int
    cases: int
    calling: list[bool] = field(default_factory=list)
    """For each case that wants a call, whether it was right."""
    holding_back: list[bool] = field(default_factory=list)
    """The same for the other cases."""

    @property
    def kinds(self) -> list[list[bool]]:
        return [kind for kind in (self.calling, self.holding_back) if kind]

    @property
    def bta(self) -> float:
        """Each kind of case weighs the same, so that calling every time gains nothing."""
        return fmean(map(fmean, self.kinds)) if self.kinds else self.right / self.cases

    def __str__(self) -> str:
        kinds = {"wanted a call": self.calling, "wanted none": self.holding_back}
        counts = [f"{sum(kind)} of {len(kind)} that {what}" for what, kind in kinds.items() if kind]
        said = " and ".join(counts) or f"{self.right} of {self.cases}"
        return f"a BTA of {points(self.bta)}% (right in {said})"


def is_right(text: str, gold: Gold, *, is_cut: bool) -> bool:
    request = {"messages": [{"role": "user", "content": "?"}], "tools": gold.tools}
    choice = {
        "message": {"role": "assistant", "content": text},
        "finish_reason": "length" if is_cut else "stop",
    }
    verdict = classify(request, {"choices": [choice]}, protocol="chat")
    calls = [(checked.call.name, checked.call.arguments) for checked in verdict.calls]
    return bool(scores(Turn(verdict.outcome, verdict.rate_facts.produced, False, calls), gold)[0].correct)
