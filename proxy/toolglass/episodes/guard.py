"""The guard: a cheap judgement of one step, so that a decision need not wait for the end of its episode."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from toolglass.config.sections import Guard
from toolglass.util.text import count
from toolglass.verdicts.causes import record_of
from toolglass.verdicts.loops import STEPS_READ, loops_in
from toolglass.verdicts.steps import failures_in_a_row, unattended_steps
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.turn import Message

Action: TypeAlias = Literal["continue", "retry", "stop", "review"]

_RETRY_SCORE = 0.5


class Signals(NamedTuple):
    """All that the guard reads in a request's history. They are stored, so other thresholds can be tried."""

    turns: int = 0
    repeats: float = 0
    """How often the latest step, or cycle of steps, has come. One whose result differed counts half."""
    tool_errors: int = 0


class Decision(NamedTuple):
    decision: Action
    score: float
    """The risk, from 0 to 1."""
    reason: str


def signals_of(messages: Sequence[Message]) -> Signals:
    turns = [message.role for message in messages].count("assistant")
    if not turns or not (steps := list(islice(unattended_steps(messages), STEPS_READ))):
        return Signals(turns)
    return Signals(turns, max(loop.repeats for loop in loops_in(steps)), failures_in_a_row(steps))


def by_history(signals: Signals, limits: Guard) -> Decision:
    """The decision that a request's history alone gives.

    It needs no reply, so it can be enforced before the request is sent.
    """
    turns, repeats, errors = signals
    by_turns, by_errors = turns / limits.max_turns, errors / limits.max_tool_errors
    by_repeats = repeats / limits.max_repeats if repeats > 1 else 0.0
    if (score := max(by_turns, by_repeats, by_errors)) < limits.review_at:
        return Decision("continue", score, "nothing is near its limit")
    if score == by_turns:
        reason = f"the episode has had {count(turns, 'turn')}, and max_turns is {limits.max_turns}"
    elif score == by_repeats:
        reason = f"it is looping: the same step has come {repeats:g} times"
        reason += f", and max_repeats is {limits.max_repeats}"
    else:
        reason = f"{count(errors, 'step')} in a row got tool errors"
        reason += f", and max_tool_errors is {limits.max_tool_errors}"
    return Decision("stop" if score >= 1 else "review", min(score, 1), reason)


def outcome_for_the_guard(outcome: str, delivered: bool) -> str:
    """The outcome as the harness sees it: a call that a channel restored is as good as a native one."""
    return Outcome.VALID_CALL if outcome == Outcome.TEXT_CALL and delivered else outcome


def decide(
    signals: Signals, limits: Guard, outcome: str | None, flags: Collection[str], status: int | None
) -> Decision:
    """The decision on a step, from its history and from the advice of its outcome and flags."""
    found, busy = by_history(signals, limits), status in (408, 429)
    if found.decision == "stop" or (
        outcome in (Outcome.VALID_CALL, Outcome.PROSE) and not flags and not busy
    ):
        return found
    records = sorted(map(record_of, filter(None, (outcome, *flags))), key=lambda record: record.severity)
    advised = {record.advice: record.name for record in records}  # the most severe of each
    if "stop" in advised and not busy:
        return Decision("stop", 1, f"the step was {advised['stop']}, and would be again")
    if found.decision == "review":
        return found
    if "retry" in advised or busy:
        what = advised.get("retry") or outcome or "refused for now"
        return Decision(
            "retry", max(found.score, _RETRY_SCORE), f"the step was {what}, so another try may succeed"
        )
    if "review" in advised:
        reason = f"the step looks fine to a harness, but was {advised['review']}"
        return Decision("review", limits.review_at, reason)
    return found


@dataclass(slots=True)
class GuardTrial:
    """What the guard would have done to episodes whose rewards are known."""

    good: int = 0
    good_stopped: int = 0
    bad: int = 0
    bad_let_run: int = 0
    turns: int = 0
    turns_saved: int = 0
    """In the bad episodes that it would have stopped."""

    def add(self, good: bool, decisions: Iterable[tuple[bool, bool]]) -> bool:
        """Counts one episode.

        For each turn: whether it would be refused, and whether it would be the last. True if stopped.
        """
        steps = list(decisions)
        first = next((number for number, step in enumerate(steps) if any(step)), None)
        self.turns += len(steps)
        if good:
            self.good += 1
            self.good_stopped += first is not None
        else:
            self.bad += 1
            self.bad_let_run += first is None
            self.turns_saved += 0 if first is None else len(steps) - first - (not steps[first][0])
        return first is not None
