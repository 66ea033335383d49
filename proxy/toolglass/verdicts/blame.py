"""Whose fault an exchange is, why, and what to do. A false accusation is worse than `undetermined`."""

import re
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.util.text import one_line
from toolglass.verdicts.facts import Facts
from toolglass_adapters import dialects
from toolglass_adapters.stacks import Blame, Stack

_USUAL_BASE_URL = "http://127.0.0.1:8400"
_WAY_ROUND = re.compile(r"(?: Or have|^Have) Toolglass .*")
_RAISE_LIMIT = "Raise `max_tokens`, or the server's context size if no limit was sent."
_CHECK_STOPS = "Check that none of the request's `stop` strings can occur inside a call."
FIXES = {
    "tools_dropped": "Serve the model with a chat template that renders tools.",
    "output_swallowed": "Check that the server's tool-call parser fits this model.",
    "length_masked": "Raise `max_tokens`, and do not rely on this server's finish reason to show a cut.",
    "truncated": _RAISE_LIMIT,
    "prompt_truncated": "Raise the server's context size, or shorten the history.",
    "grammar_forced": "The call is valid, but not what the model meant. "
    "Check that it has the tool and the range of values that it needs.",
    "call_in_reasoning": "Check that the server's reasoning parser fits this model.",
    "tool_choice_ignored": "Do not rely on `tool_choice` with this server. "
    "Offer only the tools that may be called.",
    "parallel_ignored": "Let the harness run only the first call.",
    "constraint_ignored": "Use Chat Completions with this server, or the `text` channel.",
    "n_ignored": "Send separate requests.",
    "schema_stripped": "Repeat the limits in each parameter's `description`, write out `$ref`s, or use the "
    "`hint` or `text` channel, which shows the model the whole schema.",
    "history_lost": "Serve the model with a chat template that renders every role and earlier calls, or use "
    "the `text` channel, which writes calls and results as plain messages.",
    "stream_mismatch": "Do not stream requests that offer tools, or upgrade the server.",
    "irregular_call": "Upgrade the server, or use a client that tolerates this.",
    "repeated_call": "Give the harness a turn limit, and check that tool results reach the prompt.",
}


class Diagnosis(NamedTuple):
    cause: str | None = None
    """What a report groups this fault under: an outcome, a flag, or the name of a known error."""
    blame: Blame | None = None
    reason: str | None = None
    fix: str | None = None


def sentence(text: str) -> str:
    text = one_line(text, 500)
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "…")) else ".")


def fix_for(stack: Stack | None, cause: str) -> str | None:
    return (stack.fixes.get(cause) if stack else None) or FIXES.get(cause)


def _diagnosis(facts: Facts, cause: str, blame: Blame, reason: str, fix: str | None = None) -> Diagnosis:
    return Diagnosis(cause, blame, sentence(reason), fix or fix_for(facts.stack, cause))


def _stack_error(facts: Facts, outcome: str) -> Diagnosis:
    action = "refused the request" if outcome in ("gated", "rejected") else "failed"
    if known := facts.known_error:
        signature = known.signature
        # Advice on one stack's flags would mislead on another that happens to use the same words.
        applies = signature.identifies or known.stack.name in (facts.stack_name, "generic")
        reason = sentence(f"the server {action} because {signature.because}")
        return Diagnosis(known.name, signature.blame, reason, signature.fix if applies else None)
    status = facts.status
    if facts.error is not None:
        said = f": {one_line(facts.error, 200)}" if facts.error else ""
        blame: Blame = "harness" if status == 401 else "undetermined"
        fix = "Check the harness's API key." if status == 401 else None
        if status == 404 and not facts.reply.error and facts.protocol:
            ending = "ends in `/v1`" if facts.protocol.base_path else "has no `/v1` at its end"
            fix = f"Check the path: a `base_url` for this API usually {ending}."
        return Diagnosis(outcome, blame, sentence(f"the server {action} (HTTP {status}){said}"), fix)
    if outcome == "server_parse_failure":
        return _diagnosis(facts, outcome, "undetermined", "the server announced calls and sent none")
    if not facts.reply.is_api:
        reason = f"the server answered HTTP {status} with something that is not this API"
        fix = "Check that the upstream URL is the API's, with no login page or redirect in front of it."
        return _diagnosis(facts, outcome, "undetermined", reason, fix)
    return _diagnosis(facts, outcome, "undetermined", "the reply stopped with no finish reason and no error")


def _bad_call(facts: Facts, outcome: str) -> Diagnosis:
    checked = next(checked for checked in facts.calls if checked.fault == outcome)
    subject = f"the call to {one_line(checked.call.name, 80)}" if checked.call.name else "a call"
    verb = {"malformed_call": "does not parse", "unknown_tool": "cannot run"}.get(
        outcome, "breaks its schema"
    )
    reason = f"{subject} {verb}: {checked.problem}"
    # Only text shows what the model wrote, and only if nothing cut it short. A native call has been
    # through the stack's parser, which can cause any of these faults.
    stops = outcome == "malformed_call" and facts.sent.has_stop_strings
    cut = stops or (outcome == "malformed_call" and facts.reply.finish not in ("stop", "calls"))
    as_written = checked.call.source != "native" and not cut
    fix = _CHECK_STOPS if stops else None
    return _diagnosis(facts, outcome, "model" if as_written else "undetermined", reason, fix)


def _text_call(facts: Facts) -> Diagnosis:
    if facts.has(Trait.LISTS_TOOLS) or not facts.request.tools:  # text is what was asked for
        return Diagnosis()
    if facts.request.choice == "none":
        reason = "the model wrote a call although `tool_choice` is none, and the server left it as text"
        return _diagnosis(
            facts, "text_call", "undetermined", reason, "Send no `tools` when none may be called."
        )
    call = next(checked.call for checked in facts.calls if checked.call.source != "native")
    dialect = dialects.BY_NAME[call.dialect or ""]
    effect = "the channel restored" if facts.has(Trait.RESTORES) else "most harnesses take for an answer"
    reason = f"a valid call in {dialect.title} format came back as text, which {effect}"
    stack, fix = facts.stack, None
    if stack and stack.parser_flags and (parser := dialect.parsers.get(stack.name)):
        flags = stack.parser_flags.format(parser)
        fix = f"{stack.title} returned a {dialect.title}-format call as text: start it with `{flags}`."
        fix += f" {dialect.note}" if dialect.note else ""
    # Without markers, the model may as well have strayed from the format that the parser reads.
    return _diagnosis(facts, "text_call", "stack" if dialect.marked else "undetermined", reason, fix)


def _no_call(facts: Facts, outcome: str) -> Diagnosis:
    if outcome == "truncated":
        where = "inside a call" if facts.calls else "before any call"
        return _diagnosis(facts, outcome, "undetermined", f"the token limit ended the reply {where}")
    only = "only reasoning" if facts.reply.reasoning or facts.reply.content.strip() else "nothing"
    return _diagnosis(facts, outcome, "undetermined", f"the reply finished with {only} in it")


def of_prose(call_wanted: bool, in_doubt: bool) -> Diagnosis:
    """The model is blamed only where token counts show that it saw the tools, and no filter stepped in."""
    if not call_wanted:
        return Diagnosis()
    return Diagnosis(
        "prose", "undetermined" if in_doubt else "model", "A call was wanted, and the reply is prose."
    )


def _of_outcome(facts: Facts, outcome: str) -> Diagnosis:
    exchange = facts.exchange
    match outcome:
        case "proxy_refused":
            return _diagnosis(facts, outcome, "harness", exchange.error or "Toolglass refused the request")
        case "passthrough" if facts.unreadable:
            return Diagnosis(reason=sentence(f"not analysed, because {facts.unreadable}"))
        case "transport_error":
            reason = exchange.error or "Toolglass stopped before the reply was complete"
            return _diagnosis(facts, outcome, "undetermined", reason)
        case "client_abort":
            fix = "If nobody cancelled it, raise the harness's time-out: local models can be slow to start."
            return _diagnosis(facts, outcome, "harness", "the harness hung up before the reply ended", fix)
        case "server_parse_failure" | "gated" | "rejected" | "server_error":
            return _stack_error(facts, outcome)
        case "malformed_call" | "unknown_tool" | "invalid_arguments":
            return _bad_call(facts, outcome)
        case "text_call":
            return _text_call(facts)
        case "truncated" | "empty":
            return _no_call(facts, outcome)
    return Diagnosis()


# Flags that explain an exchange better than its outcome does, strongest first.
_FLAG_REASONS: dict[str, tuple[Blame, str]] = {
    "tools_dropped": ("stack", "the server left the tools out of the prompt"),
    "output_swallowed": ("stack", "the server discarded the model's output"),
    "length_masked": ("stack", "the token limit was reached and the server did not say so"),
    "prompt_truncated": ("stack", "the server shortened the prompt and did not say so"),
    "stream_mismatch": ("stack", "the server loses the call only when it streams"),
    "constraint_ignored": ("stack", "the server ignored the channel's JSON Schema"),
    "grammar_forced": ("stack", "the server's grammar replaced what the model chose"),
    "call_in_reasoning": ("stack", "the server's reasoning parser took the model's call"),
    "tool_choice_ignored": ("stack", "the server ignored the request's tool choice"),
    "parallel_ignored": ("stack", "the server ignored a field of the request"),
    "n_ignored": ("stack", "the server ignored a field of the request"),
    "irregular_call": ("stack", "the server sent a call in a form that breaks clients"),
    "repeated_call": ("undetermined", "the episode is going round in a loop"),
}
_MILD = frozenset({"parallel_ignored", "n_ignored", "irregular_call", "repeated_call"})
"""These give way to an outcome that is itself a fault."""


def _of_flag(facts: Facts, outcome: str, flag: str, detail: str) -> Diagnosis:
    blame, reason = _FLAG_REASONS[flag]
    fix = None
    if flag == "output_swallowed" and outcome == "truncated":
        fix = _RAISE_LIMIT
    elif flag == "output_swallowed" and facts.sent.has_stop_strings:
        blame, fix = "undetermined", _CHECK_STOPS  # the output may have been one of them
    elif flag == "length_masked" and outcome in ("valid_call", "text_call", "prose"):
        blame = "undetermined"  # the reply may have ended just there by itself
    return _diagnosis(facts, flag, blame, f"{reason}: {detail}", fix)


def _way_round(facts: Facts, outcome: str, flags: dict[str, str]) -> str | None:
    """The channel that avoids this fault, if the exchange is not already on one that does."""
    if facts.has(Trait.DROPS_TOOLS) or facts.protocol is None:
        return None
    exchange = facts.exchange
    base, api = exchange.base_url or _USUAL_BASE_URL, facts.protocol.base_path
    if outcome == "text_call" and "tools_dropped" not in flags and facts.request.choice != "none":
        restoring = f"have Toolglass restore such calls: set `base_url` to `{base}/channel/rescue{api}`."
        return None if facts.has(Trait.RESTORES) else restoring
    swallowed = "output_swallowed" in flags and outcome != "truncated"
    if outcome in ("gated", "server_parse_failure") or "tools_dropped" in flags or swallowed:
        return (
            f"have Toolglass offer the tools as text: set `base_url` to `{base}/channel/text{api}` "
            "(a very small model may need `constrained` in place of `text`)."
        )
    return None


def own_fix(diagnosis: Diagnosis) -> str | None:
    """The fix without its advice on channels, for those who try the channels themselves."""
    return _WAY_ROUND.sub("", diagnosis.fix or "") or None


def diagnose(facts: Facts, outcome: str, flags: dict[str, str], unchecked: list[str]) -> Diagnosis:
    flag = next((flag for flag in _FLAG_REASONS if flag in flags), None)
    if outcome == "prose":
        diagnosis = of_prose(
            bool(facts.wants_call), "tools_dropped" in unchecked or facts.reply.finish == "filtered"
        )
    else:
        diagnosis = _of_outcome(facts, outcome)
    if flag and not (flag in _MILD and diagnosis.cause and outcome != "prose"):
        diagnosis = _of_flag(facts, outcome, flag, flags[flag])
    if facts.exchange.reconstructed:  # a transcript does not show what the stack did
        return diagnosis._replace(blame="undetermined") if diagnosis.blame == "stack" else diagnosis
    if diagnosis.cause and (way_round := _way_round(facts, outcome, flags)):
        fix = f"{diagnosis.fix} Or {way_round}" if diagnosis.fix else way_round[0].upper() + way_round[1:]
        return diagnosis._replace(fix=fix)
    return diagnosis
