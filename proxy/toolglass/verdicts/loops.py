"""What a loop is, for `repeated_call` and the guard: a cycle of steps that comes again and gets nowhere."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from toolglass.verdicts.steps import Step
from toolglass_adapters.model.turn import Call, Message

LONGEST_CYCLE = 4
STEPS_READ = 400
_COMPARED_UP_TO = 4000  # characters; longer texts are alike only if they are equal
_SPELLING = re.compile(r"""\\[nt"]|[\s"'`()]+|(?<![\w.])\./|/(?=["\s])""")
_REMARKS = ("description", "explanation", "reason", "justification", "thought", "timeout", "timeout_ms")
_ACTION = re.compile(r"(?i)command|cmd|path|file|query|pattern|url|code")  # else a remark may be the point
# What differs between two runs of the same command: times, durations, and ids of processes and requests.
_VOLATILE = re.compile(
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?|\d+\.\d+ ?(?:s|sec|seconds)\b|\d+(?:\.\d+)? ?ms\b|\b0x[0-9a-f]{6,}"
    r"|\b(?:chunk id|request[ _-]?id|trace[ _-]?id|pg?id|attempt|timestamp)\W{1,4}[\w.-]+",
    re.I,
)


class Loop(NamedTuple):
    cycle: int
    """How many steps one round has."""
    stuck: int
    """How many of the latest steps repeat the one a round before, with the same results."""
    repeats: float
    """How often the latest step has come. One whose result differed counts half."""


def _spelled_alike(value: object) -> str:
    """Layout is part of the meaning of indented text, and of several lines."""
    text = str(value)
    return text if "\n" in text or text[:1].isspace() else _SPELLING.sub("", text)


def _gist(call: Call) -> object:
    """A call's arguments without the remarks, spacing and quoting that a stuck model varies."""
    if not call.arguments:
        return _spelled_alike(call.raw)
    remarks = _REMARKS if any(map(_ACTION.search, call.arguments)) else ()
    return {key: _spelled_alike(value) for key, value in call.arguments.items() if key not in remarks}


def _same_call(one: Call, other: Call) -> bool:
    if one.name != other.name:
        return False
    if one.raw == other.raw or (one.arguments is not None and one.arguments == other.arguments):
        return True
    return max(len(one.raw), len(other.raw)) <= _COMPARED_UP_TO and _gist(one) == _gist(other)


def same_action(one: Message, other: Message) -> bool:
    """Whether two turns make much the same calls, or with no calls have the same text."""
    if not (one.calls or other.calls):
        return one.text == other.text
    return len(one.calls) == len(other.calls) and all(map(_same_call, one.calls, other.calls))


@lru_cache(maxsize=2 * STEPS_READ)  # the search is slow, and each turn brings the same results again
def _steady(line: str) -> str:
    return _VOLATILE.sub("", line)


def _same_answer(one: Message, other: Message) -> bool:
    if one.media != other.media or one.text == other.text:
        return one.media == other.media
    if max(len(one.text), len(other.text)) > _COMPARED_UP_TO or one.text.count("\n") != other.text.count(
        "\n"
    ):
        return False
    lines = zip(one.text.split("\n"), other.text.split("\n"), strict=True)
    return all(left == right or _steady(left) == _steady(right) for left, right in lines)


def same_answers(one: Step, other: Step) -> bool:
    return len(one.answers) == len(other.answers) and all(map(_same_answer, one.answers, other.answers))


def loop_of(steps: Sequence[Step], cycle: int) -> Loop:
    """How far the latest steps, which are given newest first, repeat those `cycle` steps before them."""
    stuck, repeats, is_stuck = 0, 1.0, True
    for step, earlier in zip(steps, steps[cycle:], strict=False):
        if not same_action(step.turn, earlier.turn):
            break
        same = same_answers(step, earlier)
        if not (same or step.turn.calls):
            break
        is_stuck &= same
        stuck, repeats = stuck + is_stuck, repeats + (1 if same else 0.5)
    return Loop(cycle, stuck, repeats)


def loops_in(steps: Sequence[Step]) -> list[Loop]:
    """One for each length of cycle, shortest first."""
    return [loop_of(steps, cycle) for cycle in range(1, LONGEST_CYCLE + 1)]
