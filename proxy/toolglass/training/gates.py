"""Whether a teacher has anything to teach, and whether training helped."""

from collections.abc import Mapping
from typing import TypeAlias

from toolglass.analysis.stats.differences import Estimate, added, paired
from toolglass.analysis.stats.format import difference_words
from toolglass.errors import Option
from toolglass.training.scoring import TrainScore

Message: TypeAlias = tuple[str | Option, ...]


def _gains(before: TrainScore, after: TrainScore) -> list[Estimate]:
    """For each kind of case. Both models answered the same ones."""
    return [
        paired([int(new) - int(old) for old, new in zip(*both, strict=True)])
        for both in zip(before.kinds, after.kinds, strict=False)
    ]


def gain(before: TrainScore, after: TrainScore) -> Estimate | None:
    """The paired difference in BTA. None if a score was kept without its cases."""
    gains = _gains(before, after)
    return added(gains[0], gains[1], 0.5) if len(gains) == 2 else next(iter(gains), None)


def _by(found: Estimate | None) -> str:
    return f", a difference of {difference_words(found)}" if found else ""


def weak_teacher(scores: Mapping[str, TrainScore]) -> str | None:
    """Why not to distil, unless the whole 95% interval of the teacher's lead is above zero."""
    student, teacher = scores.get("student"), scores.get("teacher")
    if not student or not teacher:
        return None
    lead = gain(student, teacher)
    if lead.low > 0 if lead else teacher.bta > student.bta:
        return None
    return (
        f"The teacher is not clearly better than the student. It has {teacher} on the oracle view, and the "
        f"student has {student} on the polluted one{_by(lead)}. Distilling it may teach nothing, or do harm."
    )


def advice_on_the_teacher(scores: Mapping[str, TrainScore]) -> Message:
    is_ahead = scores["teacher"].bta > scores["student"].bta
    more: Message = (" More ", Option("check_cases"), " may show that its lead is real.") if is_ahead else ()
    return (
        *(
            " Give a larger model of the same family as ",
            Option("teacher"),
            ", or a copy that you have tuned on ",
        ),
        *("other cases with ", Option("method", "sft"), " and ", Option("on_oracle"), "."),
        *(" Or learn from the gold, with ", Option("method", "sft"), ".", *more),
        *(" To train all the same, add ", Option("force"), "."),
    )


def worse_result(scores: Mapping[str, TrainScore]) -> str | None:
    """Any loss counts, though it may be chance: nothing then speaks for the new model."""
    student, trained = scores.get("student"), scores.get("trained")
    if not student or not trained or trained.bta >= student.bta:
        return None
    return (
        f"Training made the model worse on the held-out cases. It has {trained}, and before it had "
        f"{student}{_by(gain(student, trained))}."
    )


def doubts(scores: Mapping[str, TrainScore]) -> list[str]:
    """What a model that is not worse has still not shown, or has paid."""
    student, trained = scores.get("student"), scores.get("trained")
    if not student or not trained:
        return ["The trained model was not measured, so nothing shows that training helped."]
    if worse_result(scores) or (found := gain(student, trained)) is None:
        return []
    said = [] if found.low > 0 else [f"The held-out cases do not show that training helped{_by(found)}."]
    if sum(trained.calling) < sum(student.calling):
        said.append(
            f"The trained model makes fewer right calls than before: {sum(trained.calling)} against "
            f"{sum(student.calling)} of {len(student.calling)}. Check it on clean cases before you use it."
        )
    return said
