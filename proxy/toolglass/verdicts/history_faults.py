"""What is wrong with a history, as far as one request shows it."""

from collections.abc import Iterable, Iterator, Sequence

from toolglass.util.text import clip, count
from toolglass.verdicts.steps import Step
from toolglass_adapters.model.turn import Call, Message, Request
from toolglass_adapters.protocols.chat.calls import OBJECT_ARGUMENTS


def _named(call: Call) -> str:
    return f"call to {clip(call.name, 80) or 'no tool'}"


def orphans_in(step: Step) -> str | None:
    """Results for which the turn before them has no call."""
    if not (results := step.results):
        return None
    where = f"message {step.start + 1}"
    if not step.turn.calls:
        return f"{where} has no call, and is followed by {count(len(results), 'tool result')}"
    ids = {call.id for call in step.turn.calls}
    stray = next((one.call_id for one in results if one.call_id and one.call_id not in ids), None)
    if stray and all(ids):
        return f"a result answers the id {clip(stray, 60)!r}, which no call of {where} has"
    if len(results) > len(step.turn.calls):
        return f"{where} has {count(len(step.turn.calls), 'call')}, and {len(results)} results"
    return None


def unanswered_in(step: Step) -> str | None:
    """A call with no result. Where a person's message comes next, they may have cut the step short."""
    if not step.results:
        return None
    call = next((call for call, result in step.answered_calls() if result is None), None)
    return f"the {_named(call)} in message {step.start + 1} has no result" if call else None


def unanswered_at_the_end(messages: Sequence[Message]) -> str | None:
    """Text at the end of a history is a prefill, but a call there lacks its result."""
    call = next((call for call in messages[-1].calls if call.kind != "server"), None) if messages else None
    return f"the history ends with a {_named(call)}, which has no result" if call else None


def results_before_any_turn(messages: Iterable[Message]) -> str | None:
    for number, message in enumerate(messages, 1):
        if message.role == "assistant":
            break
        if message.role == "tool":
            return f"message {number} is a tool result, and no turn of the model comes before it"
    return None


def _unfit_calls(step: Step) -> Iterator[str]:
    for call in step.turn.calls:
        if call.kind == "function" and call.arguments is None:
            yield f"in an earlier {_named(call)}, {call.problem}"
        elif call.irregular == OBJECT_ARGUMENTS:
            yield f"in an earlier {_named(call)}, {OBJECT_ARGUMENTS}"


def _unfit_order(step: Step) -> Iterator[str]:
    if step.calls and step.answers[0].role != "tool":
        late = "before its result" if step.results else "and never by a result"
        yield f"the {_named(step.calls[0])} is followed by a {step.answers[0].role} message, {late}"


def _misplaced_system(messages: Iterable[Message]) -> Iterator[str]:
    later = (n for n, message in enumerate(messages, 1) if n > 1 and message.role == "system")
    if number := next(later, None):
        yield f"message {number} is a system message, and is not the first"


def refusable_parts(request: Request, steps: Iterable[Step]) -> dict[str, str]:
    """All in a history that a stack may refuse, by the words that such a refusal would use."""
    found: dict[str, str | None] = {}
    for step in steps:
        unpaired = orphans_in(step) or unanswered_in(step) or next(_unfit_order(step), None)
        found["arguments"] = found.get("arguments") or next(_unfit_calls(step), None)
        found["results"] = found.get("results") or (None if request.is_partial else unpaired)
    if not request.is_partial:
        at_the_ends = results_before_any_turn(request.messages) or unanswered_at_the_end(request.messages)
        found["results"] = found.get("results") or at_the_ends
    found["system"] = next(_misplaced_system(request.messages), None)
    return {part: evidence for part, evidence in found.items() if evidence}
