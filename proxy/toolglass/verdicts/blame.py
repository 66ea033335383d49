"""Whose fault an exchange is, from the wire alone. A false accusation is worse than `undetermined`."""

import re
from collections.abc import Collection, Iterable, Mapping

from toolglass.channels import Trait
from toolglass.util.text import one_line
from toolglass.verdicts.advice import NO_CALL_FIX, parser_fix
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.checks.reply import CHECK_STOPS
from toolglass.verdicts.diagnosis import Diagnosis, diagnosis_of, sentence
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import OUTCOMES
from toolglass.verdicts.records import Flag
from toolglass_adapters import dialects, stacks
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Tool
from toolglass_adapters.protocols import FILTER_REASONS
from toolglass_adapters.wire.jsonio import as_object

_WELL_FORMED = re.compile(r"[A-Za-z_][A-Za-z0-9_.\-]{0,63}")
_VERBS: dict[Outcome | None, str] = {
    Outcome.MALFORMED_CALL: "does not parse",
    Outcome.UNKNOWN_TOOL: "cannot run",
    Outcome.INVALID_ARGUMENTS: "breaks its schema",
}
_IF_IN_DOUBT = (
    "To learn whose fault it is, send it again with `--witness`, which shows the prompt and the output."
)


def _stack_error(facts: Facts, outcome: Outcome) -> Diagnosis:
    action = "refused the request" if outcome in (Outcome.GATED, Outcome.REJECTED) else "failed"
    if known := facts.known_error:
        signature = known.signature
        # Advice on one stack's flags would mislead on another that happens to use the same words.
        applies = signature.identifies or known.stack.name in (facts.stack_name, stacks.GENERIC.name)
        reason = sentence(f"the server {action} because {signature.because}")
        fix = (facts.stack and facts.stack.fixes.get(known.name)) or (signature.fix if applies else None)
        return Diagnosis(known.name, signature.blame, reason, fix)
    status = facts.status
    if facts.error is not None:
        said = f": {one_line(facts.error, 200)}" if facts.error else ""
        blame = Blame.HARNESS if status == 401 else Blame.UNDETERMINED
        fix = "Check the harness's API key." if status == 401 else None
        if status == 404 and not facts.reply.error and facts.protocol:
            ending = "ends in `/v1`" if facts.protocol.base_path else "has no `/v1` at its end"
            fix = f"Check the path: a `base_url` for this API usually {ending}."
        return Diagnosis(outcome, blame, sentence(f"the server {action} (HTTP {status}){said}"), fix)
    if outcome == Outcome.SERVER_PARSE_FAILURE:
        return diagnosis_of(facts, outcome, "the server announced calls and sent none")
    if not facts.reply.is_api:
        reason = f"the server answered HTTP {status} with something that is not this API"
        fix = "Check that the upstream URL is the API's, with no login page or redirect in front of it."
        return diagnosis_of(facts, outcome, reason, fix=fix)
    return diagnosis_of(facts, outcome, "the reply stopped with no finish reason and no error")


def _is_invented(checked: CheckedCall, tools: Mapping[str, Tool]) -> bool:
    """Whether a native call names a tool that no parser could have made of a right call.

    A parser can garble an offered name, and can take an argument called `name` for the tool's.
    """
    name = re.sub(r"[\W_]", "", checked.name).lower()
    offered = [re.sub(r"[\W_]", "", one).lower() for one in tools]
    if not (tools and checked.arguments and _WELL_FORMED.fullmatch(checked.name)):
        return False
    return not any(one in name or name in one for one in offered) and not any(
        map(_takes_a_call, tools.values())
    )


def _takes_a_call(tool: Tool) -> bool:
    parameters = as_object((tool.schema or {}).get("properties"))
    return "name" in parameters and ("arguments" in parameters or "parameters" in parameters)


def what_is_wrong(checked: CheckedCall) -> str:
    subject = f"the call to {one_line(checked.name, 80)}" if checked.name else "a call"
    return f"{subject} {_VERBS[checked.fault]}: {checked.problem}"


def _bad_call(facts: Facts, outcome: Outcome) -> Diagnosis:
    checked = next(checked for checked in facts.calls if checked.fault == outcome)
    is_malformed = outcome == Outcome.MALFORMED_CALL
    stops = is_malformed and facts.sent.has_stop_strings
    if checked.call.source == "native":  # it has been through a parser, which can cause nearly any fault
        is_the_models = outcome == Outcome.UNKNOWN_TOOL and _is_invented(checked, facts.sent.tools)
    else:  # text shows what the model wrote, unless something cut it short or took a marker out
        cut = stops or (is_malformed and facts.reply.finish not in ("stop", "calls"))
        is_the_models = not (cut or checked.call.lacks_marker)
    blame = Blame.MODEL if is_the_models else None
    return diagnosis_of(facts, outcome, what_is_wrong(checked), blame, CHECK_STOPS if stops else None)


def _text_call(facts: Facts) -> Diagnosis:
    if facts.has(Trait.LISTS_TOOLS) or not facts.request.tools:  # text is what was asked for
        return Diagnosis()
    if facts.request.choice == "none":
        reason = "the model wrote a call although `tool_choice` is none, and the server left it as text"
        return diagnosis_of(
            facts, Outcome.TEXT_CALL, reason, Blame.UNDETERMINED, "Send no `tools` when none may be called."
        )
    call = next(checked.call for checked in facts.calls if checked.call.source != "native")
    dialect = dialects.BY_NAME[call.dialect or ""]
    effect = "the channel restored" if facts.has(Trait.RESTORES) else "most harnesses take for an answer"
    reason = f"a valid call in {dialect.title} format came back as text, which {effect}"
    fix = parser_fix(facts, dialect.name, "returned {} as text")
    # Without markers, the model may as well have strayed from the format that the parser reads.
    return diagnosis_of(facts, Outcome.TEXT_CALL, reason, None if dialect.marked else Blame.UNDETERMINED, fix)


def _no_call(facts: Facts, outcome: Outcome) -> Diagnosis:
    if outcome == Outcome.TRUNCATED:
        where = "inside a call" if facts.calls else "before any call"
        blame = Blame.HARNESS if facts.calls and facts.hit_own_limit else None
        return diagnosis_of(facts, outcome, f"the token limit ended the reply {where}", blame)
    only = "only reasoning" if facts.reply.reasoning or facts.reply.content.strip() else "nothing"
    return diagnosis_of(facts, outcome, f"the reply finished with {only} in it")


def of_prose(call_wanted: bool, unchecked: Collection[str], finish_reason: str | None) -> Diagnosis:
    """The diagnosis of a reply in prose.

    The model is blamed only where token counts show that it saw the tools and wrote nothing more, and no
    filter stepped in.
    """
    if not call_wanted:
        return Diagnosis()
    unseen = FlagName.TOOLS_DROPPED in unchecked or FlagName.OUTPUT_SWALLOWED in unchecked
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
        case Outcome.TRUNCATED | Outcome.EMPTY:
            return _no_call(facts, outcome)
    return Diagnosis()


def _explaining_flag(raised: Iterable[str], outcome_failed: bool) -> Flag | None:
    """The most severe of the flags that explain an exchange better than its outcome does."""
    allowed = ("always",) if outcome_failed else ("always", "unless_failed")
    flags = [flag for name in raised if (flag := FLAGS[name]).blame and flag.explains in allowed]
    return max(flags, key=lambda flag: flag.severity, default=None)


def _of_flag(facts: Facts, outcome: Outcome, flag: Flag, detail: str) -> Diagnosis:
    blame, fix = (flag.attribute and flag.attribute(facts, outcome)) or (None, None)
    return diagnosis_of(facts, flag.name, f"{flag.reason or flag.meaning.rstrip('.')}: {detail}", blame, fix)


def diagnose(facts: Facts, outcome: Outcome, flags: dict[str, str], unchecked: list[str]) -> Diagnosis:
    if outcome == Outcome.PROSE:
        diagnosis = of_prose(bool(facts.wants_call), unchecked, facts.reply.finish_reason)
    else:
        diagnosis = _of_outcome(facts, outcome)
    if flags and (flag := _explaining_flag(flags, diagnosis.cause not in (None, Outcome.PROSE))):
        diagnosis = _of_flag(facts, outcome, flag, flags[flag.name])
    if facts.exchange.reconstructed:  # a transcript does not show what the stack did
        return diagnosis._replace(blame=Blame.UNDETERMINED) if diagnosis.blame == Blame.STACK else diagnosis
    return diagnosis
