"""Whether a model's raw reply is right, by the rules that score recorded traffic."""

from collections.abc import Mapping
from dataclasses import dataclass

from toolglass.analysis.scoring.turn import Turn, scores
from toolglass.api.judging import classify
from toolglass_adapters.formats.gold import Gold


@dataclass(frozen=True, slots=True)
class TrainScore:
    """How many cases a model answered rightly, taking its likeliest tokens."""

    right: int
    cases: int


def is_right(text: str, gold: Gold, *, is_cut: bool) -> bool:
    request = {"messages": [{"role": "user", "content": "?"}], "tools": gold.tools}
    choice = {
        "message": {"role": "assistant", "content": text},
        "finish_reason": "length" if is_cut else "stop",
    }
    verdict = classify(request, {"choices": [choice]}, protocol="chat")
    calls = [(checked.call.name, checked.call.arguments) for checked in verdict.calls]
    return bool(scores(Turn(verdict.outcome, verdict.rate_facts.produced, False, calls), gold)[0].correct)


def teacher_warning(found: Mapping[str, TrainScore]) -> str | None:
    """A warning, if the teacher was measured and has nothing to teach."""
    student, teacher = found.get("student"), found.get("teacher")
    if not student or not teacher or teacher.right > student.right:
        return None
    return (
        f"The teacher is no better on the oracle view ({teacher.right} of {teacher.cases} right) than the "
        f"student is on the polluted one ({student.right} of {student.cases}), so distilling it may teach "
        "nothing, or do harm. Try a larger teacher, or the method `sft`."
    )


def result_warning(found: Mapping[str, TrainScore]) -> str | None:
    """A warning, if the trained model was measured and has lost ground."""
    student, trained = found.get("student"), found.get("trained")
    if not student or not trained or trained.right >= student.right:
        return None
    return (
        f"The trained model has fewer validation cases right ({trained.right} of {trained.cases}) than "
        f"before ({student.right} of {student.cases}). Check it with `compare` before you use it."
    )
