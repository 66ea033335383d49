"""Whether a turn was repaired, and what that shows of the set-up. A lesson needs proof."""

from collections.abc import Sequence

from toolglass.repair.remedies import kept_the_tools_out
from toolglass.repair.steps import Attempt, Lesson
from toolglass.verdicts import Verdict
from toolglass.verdicts.calls import can_run
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply


def _has_calls(got: Reply, first: Verdict) -> bool:
    return bool(got.calls) and all(can_run(call, first.facts.request.tools) for call in got.calls)


def _first_fault(attempts: Sequence[Attempt]) -> Verdict:
    """A reply that was only doubted has no blame, and it takes `chat` to show the fault."""
    is_shown_later = attempts[0].verdict.blame is None and attempts[-1].via == "chat"
    return attempts[-1 if is_shown_later else 0].verdict


def is_repaired(attempts: Sequence[Attempt], got: Reply) -> bool:
    """Whether the harness, which `got` that, was spared the first attempt's fault."""
    first, last, was_asked_again = _first_fault(attempts), attempts[-1], len(attempts) > 1
    if first.blame is None or (first.blame == Blame.MODEL and not was_asked_again):
        return False
    is_prose = not got.calls and (last.verdict.outcome == Outcome.PROSE or not was_asked_again)
    works = last.is_answer and (_has_calls(got, first) or is_prose or kept_the_tools_out(first))
    is_changed = (
        was_asked_again or isinstance(last.repair, Reply) or first.diagnosis.cause == Outcome.TEXT_CALL
    )
    return works and is_changed


def _shows_a_faulty_set_up(verdict: Verdict, *, has_calls: bool) -> bool:
    """Whether a fault of `native` that another channel mended would come again, whoever asks and when.

    A refusal may be of one client's own field, and an error or an empty reply may pass.
    """
    outcome, facts = verdict.outcome, verdict.facts
    if outcome == Outcome.GATED:
        return "tool_choice" not in (facts.error or "")
    if outcome in (Outcome.REJECTED, Outcome.SERVER_ERROR) or FlagName.PROMPT_TRUNCATED in verdict.flags:
        return False
    if outcome == Outcome.SERVER_PARSE_FAILURE:  # with the same seed and no parser, the call was right
        return has_calls and verdict.blame != Blame.MODEL
    return verdict.blame == Blame.STACK and (has_calls or kept_the_tools_out(verdict))


def lesson_from(attempts: Sequence[Attempt], got: Reply) -> Lesson | None:
    first, via = _first_fault(attempts), attempts[-1].via
    if not (attempts[0].via in ("native", "chat") and is_repaired(attempts, got)):
        return None
    # An image rules out `raw` for this request alone.
    is_lasting = kept_the_tools_out(first) or not any(
        message.media for message in first.facts.request.messages
    )
    if not (is_lasting and _shows_a_faulty_set_up(first, has_calls=_has_calls(got, first))):
        return None
    via = "native" if len(attempts) == 1 else via  # the same generation had what the repair needed
    # `constrained` keeps weak models from ever answering.
    return Lesson("text" if via == "constrained" else via, str(first.diagnosis.cause))
