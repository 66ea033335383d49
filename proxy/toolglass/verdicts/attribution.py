"""Attributes blame from what the model saw and said. It goes to the party whose act came first."""

import re
from collections.abc import Mapping

from toolglass.util.text import capitalised, one_line
from toolglass.verdicts.advice import NO_CALL_FIX, OPEN_OUTCOMES, parser_fix
from toolglass.verdicts.blame import what_is_wrong
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.causes import fix_for
from toolglass.verdicts.checks.prompt import RENDER_HISTORY, RENDER_SYSTEM
from toolglass.verdicts.checks.reply import CHECK_STOPS
from toolglass.verdicts.diagnosis import Diagnosis, diagnosis_of, sentence
from toolglass.verdicts.differences import LOST
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.observations import Observations, calls_written, describe
from toolglass.verdicts.outcomes import BAD_CALLS
from toolglass.verdicts.prompt_losses import PromptLosses
from toolglass.verdicts.said import RawOutput, SaidFrom
from toolglass.verdicts.taught_form import strays
from toolglass.verdicts.unseen import behind_a_wrong_call, behind_no_call
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.wire.jsonio import as_object

_NO_GENERATION = (Outcome.GATED, Outcome.REJECTED, Outcome.TRANSPORT_ERROR, Outcome.CLIENT_ABORT)
_BEFORE_THE_MODEL = (
    *(FlagName.TOOLS_DROPPED, FlagName.PROMPT_TRUNCATED, FlagName.CONSTRAINT_IGNORED),
    *(FlagName.GRAMMAR_FORCED, FlagName.STREAM_MISMATCH, FlagName.TOOLS_SKIPPED),
    *(FlagName.REQUEST_CONFLICT, FlagName.BROKEN_HISTORY, FlagName.HISTORY_LOST),
)
"""These causes stand, whatever the model then wrote."""
_LEADS: dict[SaidFrom, str] = {
    "generation": "the model wrote",
    "replay": "a replay of the same sample shows that the model wrote",
    "repeats": "the model wrote",
    "sample": "a fresh sample that failed the same way shows that the model wrote",
}
_QUOTED = 130


def _quoted(text: str) -> str:
    return f"«{one_line(text, _QUOTED)}»"


def _what_arrived(facts: Facts) -> str:
    reply = facts.reply
    if facts.error is not None:
        return f"the error {_quoted(facts.error)}"
    if reply.calls:
        return _quoted(" ".join(f"{call.name} {call.raw}" for call in reply.calls))
    return f"the text {_quoted(reply.content)}" if reply.content.strip() else "nothing"


def _with_proof(facts: Facts, said: RawOutput, finding: str) -> str:
    """A reason that quotes both sides."""
    written = f"{describe(said.calls, briefly=True)}, in " if said.calls else ""
    lead = f"{said.account} {_LEADS[said.source]}".strip()
    wrote = f"{capitalised(lead)} {written}{_quoted(said.answer or said.text)}"
    got = "the harness got" if facts.delivered is facts.reply else "the server sent"
    return f"{finding}. {wrote}, and {got} {_what_arrived(facts)}"


def _of_wrong_call(
    facts: Facts, said: RawOutput, wrong: CheckedCall, losses: PromptLosses | None
) -> Diagnosis | None:
    assert wrong.fault is not None
    is_unfinished = wrong.fault == Outcome.MALFORMED_CALL and wrong is said.calls[-1]
    if is_unfinished and said.cut:
        limit = facts.sent.max_tokens
        is_the_requests = facts.hit_own_limit or (limit and facts.reply.completion_tokens is None)
        finding = f"the request's limit of {limit} tokens" if is_the_requests else "the end of the context"
        reason = _with_proof(facts, said, f"{finding} cut the call off")
        return diagnosis_of(facts, Outcome.TRUNCATED, reason, Blame.HARNESS if is_the_requests else None)
    if is_unfinished and facts.sent.stop:  # they can break a call that the model was writing well
        return diagnosis_of(
            facts, wrong.fault, _with_proof(facts, said, what_is_wrong(wrong)), fix=CHECK_STOPS
        )
    if wrong.fault != Outcome.MALFORMED_CALL and LOST in (wrong.problem or ""):
        return None
    reason = sentence(_with_proof(facts, said, what_is_wrong(wrong)))
    return behind_a_wrong_call(facts, [wrong], losses) or Diagnosis(wrong.fault, Blame.MODEL, reason)


def _fix_for_a_change(facts: Facts, said: RawOutput) -> str | None:
    for change in said.differences.changes if said.differences else ():
        if type(change.written) is int and type(change.arrived) in (int, float):
            return (
                f"The server's parser rounds long integers. Declare {one_line(change.path, 80)} a string in "
                "the tool's schema, or upgrade the server or report it."
            )
        # A parser that types bare values by the schema makes a string of what it finds no type for.
        name, _, parameter = change.path.partition(".")
        schema = as_object((tool := facts.request.tools.get(name)) and tool.schema)
        own = as_object(as_object(schema.get("properties")).get(parameter))
        keyword = next((key for key in ("$ref", "oneOf", "allOf") if key in own), None)
        if keyword and isinstance(change.arrived, str) and not isinstance(change.written, str):
            return (
                f"The server's parser does not follow `{keyword}`, so it takes {one_line(change.path, 80)} "
                "for a string. Write that parameter's schema out in its place, with its `type`."
            )
    return None


def _of_right_calls(
    facts: Facts, said: RawOutput, flags: Mapping[str, str], wire: Diagnosis
) -> Diagnosis | None:
    altered, dropped = flags.get(FlagName.CALL_ALTERED), flags.get(FlagName.CALL_DROPPED)
    is_text, prompt = (
        wire.cause == Outcome.TEXT_CALL and facts.request.choice != "none",
        facts.observed("prompt"),
    )
    if not (altered or dropped or is_text):
        return wire
    dialect = said.calls[0].call.dialect
    if said.misspelled or (not facts.reply.calls and prompt and strays(said.block, dialect, prompt.text)):
        spelled = f"the model spelled {said.misspelled} in ordinary tokens, which the server takes for text"
        finding = spelled if said.misspelled else "the call is not in the form that the prompt teaches"
        reason = _with_proof(facts, said, finding)
        return Diagnosis(
            Outcome.TEXT_CALL if is_text else Outcome.MALFORMED_CALL, Blame.MODEL, sentence(reason)
        )
    if not (altered or dropped):
        is_usual = prompt is not None and dialect not in ("fenced_json", "react")
        return wire._replace(blame=Blame.STACK) if is_usual else wire
    if (
        facts.reply.calls
        and not dropped
        and [one.name for one in facts.calls] == [one.name for one in said.calls]
    ):
        reason = _with_proof(facts, said, f"the server changed a call: {altered}")
        return diagnosis_of(facts, FlagName.CALL_ALTERED, reason, fix=_fix_for_a_change(facts, said))
    cause = FlagName.CALL_DROPPED if dropped else FlagName.CALL_ALTERED
    finding = "the server lost a right call" if dropped else f"the server changed a call: {altered}"
    fix = parser_fix(facts, dialect, "did not read {}") or fix_for(facts.stack, Outcome.TEXT_CALL)
    return diagnosis_of(facts, cause, _with_proof(facts, said, finding), fix=fix)


def _of_no_call(facts: Facts, said: RawOutput, outcome: Outcome, wire: Diagnosis) -> Diagnosis | None:
    if outcome == Outcome.PROSE:
        return wire
    if facts.reply.calls:
        reason = _with_proof(facts, said, "the server made a call of text that only quotes one")
        return diagnosis_of(facts, FlagName.CALL_ALTERED, reason, fix="Report this to the server's makers.")
    if outcome != Outcome.EMPTY or said.cut or facts.sent.stop or facts.reply.finish == "filtered":
        return None
    if not said.answer:
        reason = f"{said.account} the model ended its turn with no answer".strip()
        return Diagnosis(outcome, Blame.MODEL, sentence(reason), NO_CALL_FIX)
    if re.search(r"[<\[{]", said.answer) or facts.reply.reasoning:
        # It may be a call in a form that Toolglass does not read, or reasoning that the prompt opened.
        return None
    reason = _with_proof(facts, said, "the server discarded the model's answer")
    return diagnosis_of(facts, FlagName.OUTPUT_SWALLOWED, reason, Blame.STACK)


def _by_what_was_said(
    wire: Diagnosis, facts: Facts, outcome: Outcome, flags: Mapping[str, str], losses: PromptLosses | None
) -> Diagnosis | None:
    """None where the raw output does not decide."""
    said = facts.said
    if (
        said is None
        or said.differences is None
        or outcome in _NO_GENERATION
        or wire.cause in _BEFORE_THE_MODEL
    ):
        return None
    if any(one.call.source == "reasoning" or one.call.doubt for one in said.calls):
        return None  # only the model knows whether it meant a call
    if wrong := next((one for one in said.calls if one.fault), None):
        return _of_wrong_call(facts, said, wrong, losses)
    if said.calls:
        return _of_right_calls(facts, said, flags, wire)
    return _of_no_call(facts, said, outcome, wire)


def _by_a_raw_replay(
    wire: Diagnosis, facts: Facts, outcome: Outcome, calls: list[CheckedCall]
) -> Diagnosis | None:
    """A raw replay has no grammar either, so it can only settle what the wire left open."""
    if not calls or wire.blame != Blame.UNDETERMINED or outcome not in OPEN_OUTCOMES:
        return None
    reason = sentence(
        f"{(wire.reason or '').rstrip('.')}; a fresh raw replay shows that the model wrote {describe(calls)}"
    )
    faults = {checked.fault for checked in calls} - {None}
    if facts.sent.stop or (faults and outcome in BAD_CALLS and outcome not in faults):
        return wire._replace(reason=reason)
    if faults:
        return wire._replace(reason=reason, blame=Blame.MODEL, remedy=None)
    fix = parser_fix(facts, calls[0].call.dialect, "did not read {}")
    return wire._replace(reason=reason, blame=Blame.STACK, remedy=fix or wire.remedy)


def _by_the_same_mistake(wire: Diagnosis, facts: Facts) -> Diagnosis | None:
    """A sampled model seldom writes the very same call again, but may well get it wrong in the same way."""
    repeats = [one for one in facts.exchange.observations if one.kind == "repeat"]
    wrong = next((one for one in facts.calls if one.fault == wire.cause), None)
    if (
        wrong is None
        or wire.blame != Blame.UNDETERMINED
        or any(one.outcome or not one.applies for one in repeats)
    ):
        return None
    mistake = wrong.name, wrong.problem
    alike = [
        one for one in repeats if mistake in [(call.name, call.problem) for call in calls_written(facts, one)]
    ]
    if len(alike) < 2:
        return None
    tries = f"{len(alike)} of {len(repeats)} tries"
    again = f"Asked again on the chat API, the model made the same mistake in {tries}"
    reason = (
        f"{what_is_wrong(wrong)}. {again}, as in {_quoted(alike[0].text)}, and the server changed no call"
    )
    return Diagnosis(wire.cause, Blame.MODEL, sentence(reason))


def _with_the_parser_named(wire: Diagnosis, facts: Facts) -> Diagnosis:
    """A completion that `auto` asked for proves nothing of this sample, but shows the model's dialect."""
    raw = facts.observed("raw") if facts.exchange.via else None
    calls = calls_written(facts, raw) if raw else []
    if not calls or any(one.fault for one in calls):
        return wire
    reason = f"{(wire.reason or '').rstrip('.')}. With no parser, the model then wrote {describe(calls)}"
    fix = parser_fix(facts, calls[0].call.dialect, "may not read {}")
    return wire._replace(reason=sentence(reason), remedy=fix or wire.remedy)


def attributed(
    wire: Diagnosis, facts: Facts, outcome: Outcome, flags: Mapping[str, str], observed: Observations
) -> tuple[Diagnosis, str]:
    """The diagnosis in the light of the observations, and its basis."""
    losses = observed.losses
    if wire.cause == FlagName.PROMPT_TRUNCATED and losses and losses.of_history and not losses.by_age:
        is_of_instructions = not losses.calls and all(
            role in ("system", "developer") for _, role in losses.messages
        )
        return wire._replace(remedy=RENDER_SYSTEM if is_of_instructions else RENDER_HISTORY), "wire"
    found = _by_what_was_said(wire, facts, outcome, flags, losses)
    basis = "repeats" if facts.said and facts.said.source == "repeats" else "witness"
    is_invalid, so_far = wire.cause == Outcome.INVALID_ARGUMENTS, found or wire
    if found is None and is_invalid and (unseen := behind_a_wrong_call(facts, facts.calls, losses)):
        return unseen, "wire"
    if so_far.cause in (Outcome.EMPTY, Outcome.PROSE) and (unseen := behind_no_call(facts, flags, losses)):
        return unseen, basis if found else "wire"
    if found is None and is_invalid and (repeated := _by_the_same_mistake(wire, facts)):
        return repeated, "repeats"
    found = found or _by_a_raw_replay(wire, facts, outcome, observed.raw_calls())
    return (found, basis) if found else (_with_the_parser_named(wire, facts), "wire")
