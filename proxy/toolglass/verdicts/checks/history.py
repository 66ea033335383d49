"""Flags for what the history of a request shows."""

from toolglass.util.text import clip
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.records import Flag
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.model.codes import Blame, FlagName, Outcome

_REPEATS = 2


def broken_history(facts: Facts, _outcome: Outcome) -> str | None:
    known = facts.known_error
    if known is None or known.signature.name != FlagName.BROKEN_HISTORY:
        return None
    earlier = (call for message in facts.sent.messages for call in message.calls if call.arguments is None)
    call = next(earlier, None)
    return f"in an earlier call to {clip(call.name, 80)}, {call.problem}" if call else facts.error


def repeated_call(facts: Facts, outcome: Outcome) -> str | None:
    if not facts.calls or not facts.request.follows_result or outcome not in FINISHED:
        return None
    made, times, last_results = [(one.name, one.arguments) for one in facts.calls], 0, None
    for step in steps_backwards(facts.request.messages):
        same_calls = [(call.name, call.arguments or {}) for call in step.turn.calls] == made
        if not (same_calls and step.has_only_results and last_results in (None, step.results)):
            break
        times, last_results = times + 1, step.results
    if times < _REPEATS:
        return None
    return f"{clip(made[0][0], 80)} gave the same result {times} times, and is called again"


RECORDS = (
    Flag(
        name=FlagName.BROKEN_HISTORY,
        meaning="The stack choked on an earlier call in the request.",
        check=broken_history,
        blame=Blame.HARNESS,
        severity=90,
        explains="never",
        advice="stop",
    ),
    Flag(
        name=FlagName.REPEATED_CALL,
        meaning="A call is made a third time in a row, after the same result twice.",
        check=repeated_call,
        blame=Blame.UNDETERMINED,
        severity=20,
        reason="the episode is going round in a loop",
        finding="the same call was made again, after the same result, in {share}",
        fix="Give the harness a turn limit, and check that tool results reach the prompt.",
        needs_wire=False,
    ),
)
