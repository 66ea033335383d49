"""Flags for what a request's history shows. `episodes.between_turns` adds what takes two turns to see."""

import re
from itertools import islice

from toolglass.util.text import clip, one_line
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.history_faults import (
    orphans_in,
    refusable_parts,
    results_before_any_turn,
    unanswered_at_the_end,
    unanswered_in,
)
from toolglass.verdicts.loops import LONGEST_CYCLE, STEPS_READ, loop_of, same_action
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.records import Flag
from toolglass.verdicts.steps import failures_in_a_row, steps_backwards, unattended_steps
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Message

_FAILURES = 3
_NEW_STEPS = 2  # earlier ones were checked when they were new
_MAY_BE_OF_THE_HISTORY = ("template", "role", "bad_json", "bad_message", FlagName.BROKEN_HISTORY)
_REFUSAL_WORDS = {
    "arguments": r"argument|\binput\b|JSON|mapping|unmarshal|has no attribute '(?:items|strip)'",
    "results": r"tool[ _]?(?:calls?|use|results?|messages?|output|response)|call[ _]id|role\W+tool"
    r"|'tool'|alternate|function (?:call|response)",
    "system": r"\b(?:system|developer)\W+(?:message|role|prompt|instruction)"
    r"|role\W+(?:system|developer)|alternate",
}
_HISTORY_FIXES = {
    "arguments": "Have the harness send each earlier call's `arguments` as the reply had them: a string "
    "that holds a JSON object. Drop or repair a broken one, or every retry fails again.",
    "results": "Have the harness send each turn of the model with its calls, and right after it one result "
    "for each call, with that call's id.",
    "system": "Have the harness join its system messages into one at the start, or serve the model with a "
    "chat template that takes several.",
}
_WANTS_REASONING = re.compile(
    r"(?i)(?:reasoning|thinking|thought)[\w`' ]{0,60}(?:must be passed back|is missing|is required)"
    r"|(?:missing|without its required|expected) (?:an? )?\W?(?:reasoning|thinking|thought)"
)


def _is_unexplained_error(facts: Facts) -> bool:
    """Whether the request itself may have caused an error whose meaning is still open."""
    known = facts.known_error
    is_open = known is None or known.signature.name in _MAY_BE_OF_THE_HISTORY
    return facts.error is not None and is_open and facts.status in (200, 400, 422, 500)


def _refused_part(facts: Facts) -> tuple[str, str] | None:
    """The fault of the history that the stack's error speaks of, and its evidence."""
    if not _is_unexplained_error(facts):
        return None
    parts = refusable_parts(facts.sent, steps_backwards(facts.sent.messages))
    is_named = facts.known_error and facts.known_error.signature.name == FlagName.BROKEN_HISTORY
    for part, evidence in parts.items():
        if (is_named and part == "arguments") or re.search(
            _REFUSAL_WORDS[part], (facts.error or "")[:2000], re.I
        ):
            return part, evidence
    return None


def broken_history(facts: Facts, _outcome: Outcome) -> str | None:
    if found := _refused_part(facts):
        return found[1]
    known = facts.known_error
    if known and known.signature.name == FlagName.BROKEN_HISTORY:
        return facts.error
    request = facts.request
    if request.is_partial or not request.follows_result:
        return None
    latest = islice(steps_backwards(request.messages), _NEW_STEPS)
    steps = [step for step in latest if step.turn.calls or not (step.results and step.calls_in_text)]
    return next(filter(None, map(orphans_in, steps)), None) or results_before_any_turn(request.messages)


def _fix_for_history(facts: Facts, _outcome: Outcome) -> tuple[Blame, str | None]:
    found = _refused_part(facts)
    return Blame.HARNESS, _HISTORY_FIXES[
        found[0] if found else "arguments" if facts.known_error else "results"
    ]


def history_lost(facts: Facts, _outcome: Outcome) -> str | None:
    if facts.request.is_partial:
        return None
    if unanswered := unanswered_at_the_end(facts.request.messages):
        return unanswered
    steps = list(islice(steps_backwards(facts.request.messages), _NEW_STEPS))
    if len(steps) == _NEW_STEPS and all(step.calls and not step.results for step in steps):
        return "the calls of the last two turns have no results"
    if steps and steps[0].results and not steps[0].turn.calls and not steps[0].calls_in_text:
        return "the last turn of the model is sent back without the call that its result answers"
    return unanswered_in(steps[0]) if steps and not orphans_in(steps[0]) else None


def reasoning_dropped(facts: Facts, _outcome: Outcome) -> str | None:
    if not (_is_unexplained_error(facts) and _WANTS_REASONING.search((facts.error or "")[:2000])):
        return None
    is_missing = any(message.calls and not message.has_reasoning for message in facts.request.messages)
    return f"the server said «{one_line(facts.error or '', 200)}»" if is_missing else None


def repeated_call(facts: Facts, outcome: Outcome) -> str | None:
    if not facts.calls or not facts.request.has_new_results or outcome not in FINISHED:
        return None
    turn = Message("assistant", calls=[checked.call for checked in facts.calls])
    latest = list(islice(unattended_steps(facts.request.messages), LONGEST_CYCLE))
    for cycle, step in enumerate(latest, 1):
        # Where the harness drops the calls, only the results show that they were the same.
        if not (same_action(turn, step.turn) or (cycle == 1 and step.results and not step.turn.calls)):
            continue
        steps = list(islice(unattended_steps(facts.request.messages), STEPS_READ))
        if (rounds := 1 + loop_of(steps, cycle).stuck // cycle) < 2:
            continue
        name = clip(facts.calls[0].name, 80)
        if not step.turn.calls:
            return f"the same result has come {rounds} times, and {name} is called next"
        if cycle == 1:
            return f"{name} gave the same result {rounds} times, and is called again"
        return f"a round of {cycle} steps gave the same results {rounds} times, and {name} starts it again"
    return None


def _who_loops(facts: Facts, _outcome: Outcome) -> tuple[Blame, str | None] | None:
    if facts.request.choice != "required":
        return None
    return (
        Blame.HARNESS,
        "Set `tool_choice` to `auto` once a result is in: it now leaves the model no way to stop.",
    )


def calls_failing(facts: Facts, _outcome: Outcome) -> str | None:
    messages = facts.request.messages
    if not facts.request.has_new_results:
        return None
    if (failures := failures_in_a_row(islice(unattended_steps(messages), STEPS_READ))) < _FAILURES:
        return None
    last = next(steps_backwards(messages))
    result = (last.results or last.answers)[-1]
    said = f"{clip(last.turn.calls[-1].name, 80)} gave «{one_line(result.text, 160)}»"
    return f"the last {failures} steps each got an error, and {said}"


RECORDS = (
    Flag(
        name=FlagName.BROKEN_HISTORY,
        meaning="The history has a result with no call, or arguments or an order that the stack refused.",
        check=broken_history,
        blame=Blame.HARNESS,
        severity=90,
        explains="if_open",
        own_finding=True,
        reason="the harness sent a broken history",
        finding="the harness sent a broken history in {share}",
        fix=_HISTORY_FIXES["results"],
        advice="review",
        attribute=_fix_for_history,
    ),
    Flag(
        name=FlagName.OWN_REPLY_REFUSED,
        meaning="The server refused a part of the history that it had sent itself, one turn before.",
        check=None,
        blame=Blame.STACK,
        severity=93,
        explains="always",
        reason="the server refused what it had sent itself one turn before",
        finding="the server refused what it had sent itself one turn before in {share}",
        fix="Upgrade the server or gateway, or report this to its makers. Meanwhile, have the harness "
        "drop or rewrite that part before it sends the turn back.",
    ),
    Flag(
        name=FlagName.HISTORY_LOST,
        meaning="A call or a result of the turn before is not sent back as it was.",
        check=history_lost,
        blame=Blame.HARNESS,
        severity=91,
        explains="if_open",
        own_finding=True,
        reason="the harness lost part of the turn before",
        finding="the harness lost part of the turn before in {share}",
        fix="Have the harness send back the model's whole message, with every call as it came, and one "
        "result for each. The model cannot know what it has done otherwise.",
        advice="review",
    ),
    Flag(
        name=FlagName.REASONING_DROPPED,
        meaning="The reasoning that came with a call is not sent back with it.",
        check=reasoning_dropped,
        blame=Blame.HARNESS,
        severity=33,
        explains="if_open",
        own_finding=True,
        reason="the harness did not send the model's reasoning back",
        finding="the harness did not send the model's reasoning back in {share}",
        fix="Have the harness send each turn's reasoning back beside its calls, in the field that it came "
        "in, such as `reasoning_content`. Without it, a reasoning model loses its plan between calls.",
    ),
    Flag(
        name=FlagName.CACHE_MISSED,
        meaning="The start of the prompt changed since the turn before, so the stack read it all again.",
        check=None,
        blame=Blame.HARNESS,
        severity=18,
        explains="never",
        own_finding=True,
        reason="the harness changed the start of the prompt, which defeats the server's cache",
        finding="the harness changed the start of the prompt, and defeated the cache, in {share}",
        fix="Have the harness keep its system prompt, its tools and their order the same from turn to "
        "turn. What changes, such as the time, belongs in the last message.",
    ),
    Flag(
        name=FlagName.REPEATED_CALL,
        meaning="A call, or a round of up to four, starts a third time after the same results twice.",
        check=repeated_call,
        blame=Blame.UNDETERMINED,
        severity=20,
        reason="the episode is going round in a loop",
        finding="the same call was made again, after the same result, in {share}",
        fix="Give the harness a turn limit, and check that tool results reach the prompt.",
        needs_wire=False,
        attribute=_who_loops,
    ),
    Flag(
        name=FlagName.CALLS_FAILING,
        meaning="Three steps in a row got only results that report an error.",
        check=calls_failing,
        blame=Blame.UNDETERMINED,
        severity=35,
        explains="never",
        own_finding=True,
        reason="the tools keep refusing the model's calls",
        finding="three steps in a row had got errors from the tools in {share}",
        fix="Read the error. If the tool is at fault, repair it. If the arguments are, `serve --witness` "
        "shows whether the model wrote them so: then say more in the tool's description, or use a "
        "stronger model.",
        needs_wire=False,
    ),
)
