"""Findings for answers that arrived whole, and that gold or a task shows to be wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from toolglass.analysis.reports.findings import Finding, Setup
from toolglass.util.text import clip, count
from toolglass_adapters.model.codes import Blame

WRONG_ANSWER = "wrong_answer"
WRONG_AT = {
    "attempted": "made no call",
    "parsed": "had a call that does not parse",
    "right_tool": "called the wrong tool",
    "right_argument_names": "had wrong or missing arguments",
    "right_values": "had a wrong value",
    "held_back": "made a call that was not wanted",
    "finished": "ran out of turns",
    "right_answer": "ended with a wrong answer",
}
"""By the stage of the sieve."""
_FIXES = {
    "held_back": "Say in the prompt when not to call a tool, or `compare` another model.",
    "right_tool": "Make the tools' descriptions tell them apart, or `compare` another model.",
    "right_answer": "Read the example's episode beside its expected answer, or `compare` another model.",
    "finished": "Read the example's episode for a loop, or raise `--max-turns`.",
}
_USUAL_FIX = (
    "Read the example beside its gold. Say more in the tool's description, or `compare` another model."
)
_UNSEEN_FIXES = {
    "turn": "The model may not be at fault: fix the other findings first, and run these cases again.",
    "task": "The model may not be at fault: fix the other findings and what the example's note names, "
    "and run these tasks again.",
}


class Answers(NamedTuple):
    """Turns with gold, or tasks, that went alike on one set-up."""

    setup: Setup
    noun: str
    tool: str | None
    failed_stage: str | None
    """None if they were right."""
    saw_all: bool
    """False if the prompt lacked part of the request, or a task met a fault that was not the model's."""
    number: int
    example_id: str


def _finding(wrong: list[Answers], total: int) -> Finding:
    first, stages = wrong[0], Counter[str | None]()
    for one in wrong:
        stages[one.failed_stage] += one.number
    (stage, most), number = stages.most_common(1)[0], stages.total()
    without_a_tool = " that needed no call" if first.noun == "turn" else ""  # a task need not name its tools
    wanted = f" that needed {clip(first.tool, 80)}" if first.tool else without_a_tool
    which = "It" if number == 1 else "They" if most == number else f"Of those, {most:,}"
    message = (
        f"{first.setup}: the answer was wrong in {number:,} of {count(total, first.noun)}{wanted}. "
        f"{which} {WRONG_AT[stage or '']}."
    )
    setup = first.setup
    return Finding(
        code=WRONG_ANSWER,
        blame=Blame.MODEL if first.saw_all else Blame.UNDETERMINED,
        stack=setup.stack,
        stack_version=setup.stack_version,
        model=setup.model,
        channel=setup.channel,
        count=number,
        total=total,
        message=message,
        evidence=None,
        fix=_FIXES.get(stage or "", _USUAL_FIX) if first.saw_all else _UNSEEN_FIXES[first.noun],
        example_id=max(one.example_id for one in wrong if one.failed_stage == stage),
        cause=WRONG_ANSWER,
        replay=setup.replay,
        is_cause=False,
        tool=first.tool,
        counts_tasks=first.noun == "task",
    )


def wrong_answers(answers: Iterable[Answers]) -> list[Finding]:
    """One finding for each set-up and tool."""
    totals, wrong = Counter[tuple[object, ...]](), defaultdict(list)
    for one in answers:
        totals[key := (one.setup, one.noun, one.tool)] += one.number
        if one.failed_stage in WRONG_AT:
            wrong[key, one.saw_all].append(one)
    return [_finding(found, totals[key]) for (key, _), found in wrong.items()]
