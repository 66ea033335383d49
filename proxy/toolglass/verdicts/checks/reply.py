"""Flags for a reply that contradicts its request, or whose calls are not what they seem."""

import re
from collections.abc import Iterator

from toolglass.channels import Trait
from toolglass.util.text import clip
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.model.turn import Call, Message
from toolglass_adapters.wire.jsonio import JsonObject, as_objects, as_text

_GREEDY_MARGIN = 2.0  # penalties can move a choice by less
_NEVER_SAMPLED = -9.0
_REPEATS = 2


def tool_choice_ignored(facts: Facts, outcome: str) -> str | None:
    """Judged on what went upstream: where a channel made it an instruction, the stack had none to obey."""
    sent, native = facts.sent, facts.reply.calls
    if outcome not in FINISHED or not sent.tools:
        return None
    if sent.choice == "none" and native:
        return "`tool_choice` is none, and the reply has a call"
    if sent.choice == "required" and outcome == "prose" and facts.reply.finish != "filtered":
        return "`tool_choice` requires a call, and the reply has none"
    for call in native:
        if sent.chosen_tool not in (None, call.name):
            return f"`tool_choice` names {sent.chosen_tool}, and the reply calls {clip(call.name, 80)}"
    return None


def parallel_ignored(facts: Facts, outcome: str) -> str | None:
    made = len(facts.reply.calls)
    ignored = outcome in FINISHED and not facts.sent.parallel and made > 1
    return f"parallel calls were turned off, and the reply has {made}" if ignored else None


def n_ignored(facts: Facts, outcome: str) -> str | None:
    asked, given = facts.sent.n, facts.reply.choices
    ignored = asked > 1 and given < asked and outcome in FINISHED and facts.exchange.ending == "complete"
    return f"`n` is {asked}, and the reply has {given}" if ignored else None


def constraint_ignored(facts: Facts, outcome: str) -> str | None:
    if not facts.has(Trait.CONSTRAINS) or outcome not in FINISHED:
        return None
    written = without_reasoning(facts.reply.content).lstrip()
    return (
        f"the reply is no JSON object: it starts {written[:20]!r}" if written[:1] not in ("", "{") else None
    )


def broken_history(facts: Facts, _outcome: str) -> str | None:
    known = facts.known_error
    if known is None or known.signature.name != "broken_history":
        return None
    earlier = (call for message in facts.sent.messages for call in message.calls if call.arguments is None)
    call = next(earlier, None)
    return f"in an earlier call to {clip(call.name, 80)}, {call.problem}" if call else facts.error


def call_in_reasoning(facts: Facts, outcome: str) -> str | None:
    taken = facts.reply.reasoning and any(checked.call.source == "reasoning" for checked in facts.calls)
    return (
        "the call is in the reasoning field, and there is no content"
        if taken and outcome in FINISHED
        else None
    )


def irregular_call(facts: Facts, outcome: str) -> str | None:
    if outcome != "valid_call":
        return None
    calls = facts.reply.calls
    for call in calls:
        if call.irregular:
            return f"the call to {clip(call.name, 80)} is valid, but {call.irregular}"
    ids = [call.id for call in calls if call.id]
    return "two calls share an id" if len(set(ids)) < len(ids) else None


def _logprob(token: JsonObject) -> float:
    value = token.get("logprob")
    return max(value, -1e9) if isinstance(value, int | float) else 0


def _letters(token: JsonObject) -> str:
    return re.sub(r"\W", "", as_text(token.get("token")))


def grammar_forced(facts: Facts, outcome: str) -> str | None:
    """It needs `top_logprobs`. A token that sampling could not have chosen was put there."""
    reply, greedy = facts.reply, facts.sent.temperature == 0
    if not reply.logprobs or not reply.calls or outcome not in FINISHED:
        return None
    written = " ".join(f"{call.name} {call.raw}" for call in reply.calls)
    for token in reply.logprobs:
        best = max(as_objects(token.get("top_logprobs")), key=_logprob, default=token)
        unlikely = (
            _logprob(best) - _logprob(token) > _GREEDY_MARGIN if greedy else _logprob(token) < _NEVER_SAMPLED
        )
        chosen, wanted = _letters(token), _letters(best)
        # Punctuation, and another cut of the same word, change no tool and no value.
        if unlikely and not (chosen.startswith(wanted) or wanted.startswith(chosen)) and chosen in written:
            swap = f"the model wanted {clip(wanted, 40)!r} and got {clip(chosen, 40)!r}"
            return f"{swap} (log-probability {_logprob(token):.1f})"
    return None


def _steps_backwards(messages: list[Message]) -> Iterator[tuple[list[Call], list[str]]]:
    """The calls and results at the end of a history, until anything else interrupts them."""
    results: list[str] = []
    for message in reversed(messages):
        if message.role == "tool":
            results.append(message.text)
        elif message.calls and results:
            yield message.calls, results
            results = []
        else:
            return


def repeated_call(facts: Facts, outcome: str) -> str | None:
    if not facts.calls or not facts.request.follows_result or outcome not in FINISHED:
        return None
    made, times, last_results = [(one.call.name, one.call.arguments) for one in facts.calls], 0, None
    for calls, results in _steps_backwards(facts.request.messages):
        if [(call.name, call.arguments or {}) for call in calls] != made or last_results not in (
            None,
            results,
        ):
            break
        times, last_results = times + 1, results
    return (
        f"{clip(made[0][0], 80)} gave the same result {times} times, and is called again"
        if times >= _REPEATS
        else None
    )
