"""Whose fault an exchange is, why, and what to do. A false accusation is worse than `undetermined`."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.util.text import capitalised, full_stop, one_line
from toolglass.verdicts.causes import fix_for, record_of
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.checks.reply import CHECK_STOPS
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import OUTCOMES
from toolglass.verdicts.records import Flag
from toolglass_adapters import dialects, stacks
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.protocols import FILTER_REASONS

_USUAL_BASE_URL = "http://127.0.0.1:8400"


class Diagnosis(NamedTuple):
    """Why an exchange failed, whose fault that is, and what to do. All of it is None if nothing failed."""

    cause: str | None = None
    """What a report groups this fault under: an outcome, a flag, or the name of a known error."""
    blame: Blame | None = None
    reason: str | None = None
    remedy: str | None = None
    """What to change so that the fault goes away."""
    workaround: str | None = None
    """The channel that avoids it meanwhile. It completes "Or …"."""

    @property
    def fix(self) -> str | None:
        if self.remedy and self.workaround:
            return f"{self.remedy} Or {self.workaround}"
        return self.remedy or (self.workaround and capitalised(self.workaround))


def sentence(text: str) -> str:
    return full_stop(capitalised(one_line(text, 500)))


def diagnosis_of(
    facts: Facts, cause: str, reason: str, blame: Blame | None = None, fix: str | None = None
) -> Diagnosis:
    """A diagnosis whose blame and fix are those of the cause's record, unless others are given."""
    return Diagnosis(
        cause, blame or record_of(cause).blame, sentence(reason), fix or fix_for(facts.stack, cause)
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


def _bad_call(facts: Facts, outcome: Outcome) -> Diagnosis:
    checked = next(checked for checked in facts.calls if checked.fault == outcome)
    subject = f"the call to {one_line(checked.call.name, 80)}" if checked.call.name else "a call"
    verb = {Outcome.MALFORMED_CALL: "does not parse", Outcome.UNKNOWN_TOOL: "cannot run"}.get(
        outcome, "breaks its schema"
    )
    reason = f"{subject} {verb}: {checked.problem}"
    # Only text shows what the model wrote, and only if nothing cut it short. A native call has been
    # through the stack's parser, which can cause any of these faults.
    stops = outcome == Outcome.MALFORMED_CALL and facts.sent.has_stop_strings
    cut = stops or (outcome == Outcome.MALFORMED_CALL and facts.reply.finish not in ("stop", "calls"))
    as_written = checked.call.source != "native" and not cut
    fix = CHECK_STOPS if stops else None
    return diagnosis_of(facts, outcome, reason, Blame.MODEL if as_written else None, fix)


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
    stack, fix = facts.stack, None
    if stack and stack.parser_flags and (parser := stack.parsers.get(dialect.name)) and parser.name:
        flags = stack.parser_flags.format(parser.name)
        fix = f"{stack.title} returned a {dialect.title}-format call as text: start it with `{flags}`."
        fix += f" {parser.note}" if parser.note else ""
    # Without markers, the model may as well have strayed from the format that the parser reads.
    return diagnosis_of(facts, Outcome.TEXT_CALL, reason, None if dialect.marked else Blame.UNDETERMINED, fix)


def _no_call(facts: Facts, outcome: Outcome) -> Diagnosis:
    if outcome == Outcome.TRUNCATED:
        where = "inside a call" if facts.calls else "before any call"
        return diagnosis_of(facts, outcome, f"the token limit ended the reply {where}")
    only = "only reasoning" if facts.reply.reasoning or facts.reply.content.strip() else "nothing"
    return diagnosis_of(facts, outcome, f"the reply finished with {only} in it")


def of_prose(call_wanted: bool, unchecked: Collection[str], finish_reason: str | None) -> Diagnosis:
    """The diagnosis of a reply in prose.

    The model is blamed only where token counts show that it saw the tools, and no filter stepped in.
    """
    if not call_wanted:
        return Diagnosis()
    in_doubt = FlagName.TOOLS_DROPPED in unchecked or finish_reason in FILTER_REASONS
    blame = Blame.UNDETERMINED if in_doubt else OUTCOMES[Outcome.PROSE].blame
    return Diagnosis(Outcome.PROSE, blame, "A call was wanted, and the reply is prose.")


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


def _workaround(facts: Facts, outcome: Outcome, flags: dict[str, str]) -> str | None:
    """The channel that avoids this fault, if the exchange is not already on one that does."""
    if facts.has(Trait.DROPS_TOOLS) or facts.protocol is None:
        return None
    exchange = facts.exchange
    base, api = exchange.base_url or _USUAL_BASE_URL, facts.protocol.base_path
    if (
        outcome == Outcome.TEXT_CALL
        and FlagName.TOOLS_DROPPED not in flags
        and facts.request.choice != "none"
    ):
        restoring = f"have Toolglass restore such calls: set `base_url` to `{base}/channel/rescue{api}`."
        return None if facts.has(Trait.RESTORES) else restoring
    swallowed = FlagName.OUTPUT_SWALLOWED in flags and outcome != Outcome.TRUNCATED
    if (
        outcome in (Outcome.GATED, Outcome.SERVER_PARSE_FAILURE)
        or FlagName.TOOLS_DROPPED in flags
        or swallowed
    ):
        return (
            f"have Toolglass offer the tools as text: set `base_url` to `{base}/channel/text{api}` "
            "(a very small model may need `constrained` in place of `text`)."
        )
    return None


def diagnose(facts: Facts, outcome: Outcome, flags: dict[str, str], unchecked: list[str]) -> Diagnosis:
    if outcome == Outcome.PROSE:
        diagnosis = of_prose(bool(facts.wants_call), unchecked, facts.reply.finish_reason)
    else:
        diagnosis = _of_outcome(facts, outcome)
    if flags and (flag := _explaining_flag(flags, diagnosis.cause not in (None, Outcome.PROSE))):
        diagnosis = _of_flag(facts, outcome, flag, flags[flag.name])
    if facts.exchange.reconstructed:  # a transcript does not show what the stack did
        return diagnosis._replace(blame=Blame.UNDETERMINED) if diagnosis.blame == Blame.STACK else diagnosis
    return diagnosis._replace(workaround=_workaround(facts, outcome, flags)) if diagnosis.cause else diagnosis
