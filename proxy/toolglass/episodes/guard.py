"""The guard: a cheap judgement of one step, so that a decision need not wait for the end of its episode."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from toolglass.config.sections import Guard
from toolglass.util.text import count
from toolglass_adapters.model.turn import Message

Action: TypeAlias = Literal["continue", "retry", "stop", "review"]

_LONGEST_CYCLE = 4
_LOOKED_AT = 400  # steps
_ERROR = re.compile(
    r"\W{0,4}(?:\w*error|\w*exception|traceback|failed|failure)\b"
    r"""(?!["']?: ?(?:null|false|none|0|""|\[\]))""",
    re.I,
)
_HOPELESS = ("gated", "rejected", "tools_dropped", "broken_history")
_WORTH_RETRYING = (
    *("transport_error", "server_error", "server_parse_failure", "truncated", "empty"),
    *("malformed_call", "unknown_tool", "invalid_arguments"),
)
_SUSPECT = ("grammar_forced", "prompt_truncated", "length_masked", "text_call")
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


class _Step(NamedTuple):
    action: object
    calls: bool
    results: list[str]


def _latest_steps(messages: Sequence[Message]) -> list[_Step]:
    """Newest first, back to where a person last stepped in between calls."""
    steps, after = list[_Step](), list[Message]()
    for message in reversed(messages):
        if message.role != "assistant":
            after.append(message)
        elif len(steps) >= _LOOKED_AT or (message.calls and any(one.role == "user" for one in after)):
            break
        elif after:
            action = [
                (call.name, call.raw if call.arguments is None else call.arguments) for call in message.calls
            ]
            steps.append(_Step(action or message.text, bool(action), [one.text for one in after]))
            after = []
    return steps


def _repeats(steps: Sequence[_Step], cycle: int) -> float:
    repeats = 1.0
    for step, earlier in zip(steps, steps[cycle:], strict=False):
        same = step.results == earlier.results
        if step.action != earlier.action or not (same or step.calls):
            break
        repeats += 1 if same else 0.5
    return repeats


def signals_of(messages: Sequence[Message]) -> Signals:
    turns = [message.role for message in messages].count("assistant")
    if not turns or not (steps := _latest_steps(messages)):
        return Signals(turns)
    failing = (step.calls and all(map(_ERROR.match, step.results)) for step in steps)
    return Signals(
        turns,
        max(_repeats(steps, cycle) for cycle in range(1, _LONGEST_CYCLE + 1)),
        next((number for number, failed in enumerate(failing) if not failed), len(steps)),
    )


def by_history(signals: Signals, limits: Guard) -> Decision:
    """It needs no reply, so it can be enforced before the request is sent."""
    turns, repeats, errors = signals
    by_turns, by_errors = turns / limits.max_turns, errors / limits.max_tool_errors
    by_repeats = repeats / limits.max_repeats * (repeats > 1)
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


def decide(
    signals: Signals, limits: Guard, outcome: str | None, flags: Collection[str], status: int | None
) -> Decision:
    found = by_history(signals, limits)
    busy, seen = status in (408, 429), [outcome, *flags]
    if found.decision == "stop" or (outcome in ("valid_call", "prose") and not flags and not busy):
        return found
    if hopeless := next((name for name in _HOPELESS if name in seen and not busy), None):
        return Decision("stop", 1, f"the step was {hopeless}, and would be again")
    if found.decision == "review":
        return found
    if outcome in _WORTH_RETRYING or busy:
        return Decision(
            "retry",
            max(found.score, _RETRY_SCORE),
            f"the step was {outcome or 'refused for now'}, so another try may succeed",
        )
    if suspect := next((name for name in _SUSPECT if name in seen), None):
        return Decision("review", limits.review_at, f"the step looks fine to a harness, but was {suspect}")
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
        """For each turn: whether it would be refused, and whether it would be the last. True if stopped."""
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
