"""Whose fault an exchange is, from the wire alone. A false accusation is worse than `undetermined`."""

from collections.abc import Collection, Mapping

from toolglass.channels import Trait
from toolglass.channels.text_calls import forbids
from toolglass.util.text import one_line
from toolglass.verdicts import prompt_size
from toolglass.verdicts.advice import NO_CALL_FIX, parser_fix
from toolglass.verdicts.bad_calls import clue_to, invented_name_in
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.causes import fix_for
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.diagnosis import Diagnosis, diagnosis_of, remark_on, sentence
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import OUTCOMES, RAISE_OWN_LIMIT, SEE_LOG
from toolglass.verdicts.refusals import clue_to_refusal
from toolglass_adapters import dialects, stacks
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.protocols import FILTER_REASONS

_CLEARING_THE_MODEL = (FlagName.TOOLS_DROPPED, FlagName.OUTPUT_SWALLOWED, FlagName.REQUEST_CONFLICT)
_VERBS: dict[Outcome | None, str] = {
    Outcome.MALFORMED_CALL: "does not parse",
    Outcome.UNKNOWN_TOOL: "cannot run",
    Outcome.INVALID_ARGUMENTS: "breaks its schema",
}
_ASK_FOR_THE_CALL = "Read the reply. If the model meant the call, ask it to make the call on its own."
_SEND_TOOLS = "Turn on the harness's native tool calling: the server reads such calls only beside `tools`."
_OF_SOME_FIELD = ("schema", "bad_message", "bad_json")
_AFTER_A_SILENCE = (
    "Have the harness add a message that asks the model to go on. If it keeps happening, check that the chat "
    "template belongs to this model, or use another model."
)
_IF_IN_DOUBT = (
    "To learn whose fault it is, look at the prompt and the model's own text. On Ollama, llama.cpp, vLLM and "
    "SGLang, `--witness` shows both."
)


def _announced_calls(facts: Facts) -> Diagnosis:
    unstreamed = 'Send the request with `"stream": false`: some servers lose calls only in a stream. '
    fix = fix_for(facts.stack, Outcome.SERVER_PARSE_FAILURE)
    fix = f"{unstreamed if facts.reply.streamed else ''}{fix} If it does, upgrade the server or gateway."
    return diagnosis_of(
        facts, Outcome.SERVER_PARSE_FAILURE, "the server announced calls and sent none", fix=fix
    )


def _stack_error(facts: Facts, outcome: Outcome) -> Diagnosis:
    action = "refused the request" if outcome in (Outcome.GATED, Outcome.REJECTED) else "failed"
    if outcome == Outcome.SERVER_PARSE_FAILURE and (
        name := invented_name_in(facts.error or "", facts.sent.tools)
    ):
        reason = f"the server's parser failed because the model called {name}, which was not offered"
        return Diagnosis(Outcome.UNKNOWN_TOOL, Blame.MODEL, sentence(reason))
    if known := facts.known_error:
        signature = known.signature
        # Advice on one stack's flags would mislead on another that happens to use the same words.
        applies = signature.identifies or known.stack.name in (facts.stack_name, stacks.GENERIC.name)
        applies &= not (facts.stack and facts.stack.runs == known.stack.name)
        reason = sentence(f"the server {action} because {signature.because}")
        fix = (facts.stack and facts.stack.fixes.get(known.name)) or (signature.fix if applies else None)
        clue = clue_to_refusal(facts) if signature.name in _OF_SOME_FIELD else None
        if clue and clue[0] == Blame.HARNESS:
            return Diagnosis(known.name, clue[0], reason, clue[1])
        return Diagnosis(known.name, signature.blame, reason, fix)
    status = facts.status
    if facts.error is not None:
        said = f": {one_line(facts.error, 200)}" if facts.error else ""
        clue = (Blame.HARNESS, "Check the harness's API key.") if status == 401 else clue_to_refusal(facts)
        blame, fix = clue or (Blame.UNDETERMINED, None)
        return Diagnosis(outcome, blame, sentence(f"the server {action} (HTTP {status}){said}"), fix)
    if outcome == Outcome.SERVER_PARSE_FAILURE:
        return _announced_calls(facts)
    if not facts.reply.is_api:
        reason = f"the server answered HTTP {status} with something that is not this API"
        fix = "Check that the upstream URL is the API's, with no login page or redirect in front of it."
        return diagnosis_of(facts, outcome, reason, fix=fix)
    return diagnosis_of(facts, outcome, "the reply stopped with no finish reason and no error")


def what_is_wrong(checked: CheckedCall) -> str:
    subject = f"the call to {one_line(checked.name, 80)}" if checked.name else "a call"
    return f"{subject} {_VERBS[checked.fault]}: {checked.problem}"


def _bad_call(facts: Facts, outcome: Outcome) -> Diagnosis:
    checked = next(checked for checked in facts.calls if checked.fault == outcome)
    clue = clue_to(facts, checked)
    reason = what_is_wrong(checked) + (f"; {clue.because}" if clue.because else "")
    return diagnosis_of(facts, outcome, reason, clue.blame, clue.fix)


def _text_call(facts: Facts) -> Diagnosis:
    call = next(checked.call for checked in facts.calls if checked.call.source != "native")
    dialect = dialects.BY_NAME[call.dialect or ""]
    if facts.calls_without_tools:
        reason = f"the model wrote a call in its own {dialect.title} format, and the request has no `tools`"
        return diagnosis_of(facts, Outcome.TEXT_CALL, reason, Blame.UNDETERMINED, _SEND_TOOLS)
    fix = parser_fix(facts, dialect.name, "returned {} as text")
    doubt = next((checked.call.doubt for checked in facts.calls if checked.call.doubt), None)
    if doubt and facts.request.tools:
        reason = f"what may be a call in {dialect.title} format came back as text, and was not delivered"
        fix = _ASK_FOR_THE_CALL if facts.wants_text_calls or dialect.marked else fix
        return diagnosis_of(facts, Outcome.TEXT_CALL, f"{reason}, since {doubt}", Blame.UNDETERMINED, fix)
    if facts.wants_text_calls or not facts.request.tools:  # text is what was asked for
        return Diagnosis()
    if not facts.has(Trait.RESTORES):
        effect = "most harnesses take for an answer"
    elif why := forbids(facts.request, call):
        effect = f"the channel left so, since {why}"
    else:
        effect = "the channel restored"
    reason = f"a valid call in {dialect.title} format came back as text, which {effect}"
    if any(checked.call.lacks_marker for checked in facts.calls):
        reason += ", and the next call opens before it is closed"
        return diagnosis_of(facts, Outcome.TEXT_CALL, reason, Blame.UNDETERMINED, fix)
    # Without markers, the model may as well have strayed from the format that the parser reads.
    return diagnosis_of(facts, Outcome.TEXT_CALL, reason, None if dialect.marked else Blame.UNDETERMINED, fix)


def _truncated(facts: Facts) -> Diagnosis:
    where = "inside a call" if facts.calls else "before any call"
    if facts.runs_on:
        reason = f"the model was repeating itself until it was cut off, {where}"
        fix = "Use the sampling settings that the model's makers advise, such as a repetition penalty."
        return diagnosis_of(facts, Outcome.TRUNCATED, reason, fix=fix)
    if facts.hit_own_limit:
        reason = f"the request's limit of {facts.sent.max_tokens} tokens ended the reply {where}"
        return diagnosis_of(facts, Outcome.TRUNCATED, reason, Blame.HARNESS, RAISE_OWN_LIMIT)
    return diagnosis_of(facts, Outcome.TRUNCATED, f"the token limit ended the reply {where}")


def _empty(facts: Facts) -> Diagnosis:
    reply = facts.reply
    if reply.prompt_tokens == 0 and not (
        reply.completion_tokens or reply.reasoning or reply.finish == "filtered"
    ):
        reason = "the reply is empty and counts no input tokens, so no model ran"
        return diagnosis_of(facts, Outcome.EMPTY, reason, Blame.STACK, f"{SEE_LOG} Then send it again.")
    stops_at_once = reply.completion_tokens == 1 and reply.finish == "stop" and not reply.reasoning
    # A prompt with no room for a template's markup never asked the model to answer.
    is_asked = (reply.prompt_tokens or 0) >= prompt_size.messages_at_least(facts.sent.messages)
    if stops_at_once and is_asked and not facts.sent.stop:
        reason = "the reply is empty and counts one token, which is the model's own end of its turn"
        return diagnosis_of(facts, Outcome.EMPTY, reason, Blame.MODEL, _AFTER_A_SILENCE)
    only = "only reasoning" if facts.reply.reasoning or facts.reply.content.strip() else "nothing"
    return diagnosis_of(facts, Outcome.EMPTY, f"the reply finished with {only} in it")


def of_prose(call_wanted: bool, unchecked: Collection[str], finish_reason: str | None) -> Diagnosis:
    """The diagnosis of a reply in prose.

    The model is blamed only where token counts show that it saw the tools and wrote nothing more, and no
    filter stepped in.
    """
    if not call_wanted:
        return Diagnosis()
    unseen = any(flag in unchecked for flag in _CLEARING_THE_MODEL)
    in_doubt = unseen or finish_reason in FILTER_REASONS
    blame = Blame.UNDETERMINED if in_doubt else OUTCOMES[Outcome.PROSE].blame
    return Diagnosis(
        Outcome.PROSE,
        blame,
        "A call was wanted, and the reply is prose.",
        _IF_IN_DOUBT if in_doubt else NO_CALL_FIX,
    )


def _of_outcome(facts: Facts, outcome: Outcome) -> Diagnosis:
    exchange = facts.exchange
    match outcome:
        case Outcome.VALID_CALL:
            pass
        case Outcome.PROXY_REFUSED:
            return diagnosis_of(facts, outcome, exchange.error or "Toolglass refused the request")
        case Outcome.PASSTHROUGH if facts.unreadable:
            return Diagnosis(reason=sentence(f"not analysed, because {facts.unreadable}"))
        case Outcome.PASSTHROUGH if facts.reply.not_an_answer:
            return Diagnosis(reason=sentence(f"not analysed, because {facts.reply.not_an_answer}"))
        case Outcome.TRANSPORT_ERROR if facts.observed("no_answer") and exchange.via:
            return diagnosis_of(facts, FlagName.SLOT_LOST, exchange.error or "the server stopped answering")
        case Outcome.TRANSPORT_ERROR:
            reason = exchange.error or "Toolglass stopped before the reply was complete"
            return diagnosis_of(facts, outcome, reason)
        case Outcome.CLIENT_ABORT:
            return diagnosis_of(facts, outcome, "the harness hung up before the reply ended")
        case Outcome.SERVER_PARSE_FAILURE | Outcome.GATED | Outcome.REJECTED | Outcome.SERVER_ERROR:
            return _stack_error(facts, outcome)
        case Outcome.MALFORMED_CALL | Outcome.UNKNOWN_TOOL | Outcome.INVALID_ARGUMENTS:
            return _bad_call(facts, outcome)
        case Outcome.TEXT_CALL:
            return _text_call(facts)
        case Outcome.TRUNCATED:
            return _truncated(facts)
        case Outcome.EMPTY:
            return _empty(facts)
    return Diagnosis()


def _by_flags(wire: Diagnosis, facts: Facts, outcome: Outcome, raised: Mapping[str, str]) -> Diagnosis:
    """The diagnosis of the most severe flag that explains an exchange better than its outcome does."""
    flags = sorted((FLAGS[name] for name in raised if FLAGS[name].blame), key=lambda flag: -flag.severity)
    # A known error says more than a flag that only repeats it.
    is_known = facts.known_error is not None and wire.blame == Blame.HARNESS
    for flag in flags:
        if flag.outweighs(wire.cause, wire.blame) and not (is_known and flag.explains == "if_open"):
            blame, fix = (flag.attribute and flag.attribute(facts, outcome)) or (None, None)
            return diagnosis_of(facts, flag.name, flag.reason_with(raised[flag.name]), blame, fix)
    notes = sorted((flag for flag in flags if flag.own_finding), key=lambda flag: not flag.fix_by_party)
    if wire.cause or not notes:
        return wire
    return remark_on(notes[0], raised[notes[0].name], facts.stack, notes[0].party_in(facts, outcome))


def diagnose(facts: Facts, outcome: Outcome, flags: dict[str, str], unchecked: list[str]) -> Diagnosis:
    if outcome == Outcome.PROSE and FlagName.TOOLS_SKIPPED in flags and not facts.prose_is_rightful:
        skipped = FLAGS[FlagName.TOOLS_SKIPPED]
        diagnosis = diagnosis_of(facts, skipped.name, skipped.reason_with(flags[skipped.name]))
    elif (
        outcome == Outcome.PROSE
        and facts.reply.finish == "calls"
        and facts.sent.tools
        and not facts.reply.calls
    ):
        diagnosis = _announced_calls(facts)
    elif outcome == Outcome.PROSE:
        diagnosis = of_prose(bool(facts.wants_call), unchecked, facts.reply.finish_reason)
    else:
        diagnosis = _of_outcome(facts, outcome)
    if flags:
        diagnosis = _by_flags(diagnosis, facts, outcome, flags)
    if facts.exchange.reconstructed:  # a transcript does not show what the stack did
        return diagnosis._replace(blame=Blame.UNDETERMINED) if diagnosis.blame == Blame.STACK else diagnosis
    return diagnosis
