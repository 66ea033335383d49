"""Whose fault an exchange is, why, and what to do. A false accusation is worse than `undetermined`."""

from typing import NamedTuple

from toolglass.classify.evidence import Evidence
from toolglass.text import one_line
from toolglass_adapters import dialects
from toolglass_adapters.stacks import Blame

_RAISE_LIMIT = "Raise `max_tokens`, or the server's context size if no limit was sent."
_FIXES = {
    "tools_dropped": "Serve the model with a chat template that renders tools.",
    "output_swallowed": "Check that the server's tool-call parser fits this model.",
    "length_masked": "Raise `max_tokens`, and do not rely on this server's finish reason to show a cut.",
    "truncated": _RAISE_LIMIT,
}


class Diagnosis(NamedTuple):
    cause: str | None = None
    """What a report groups this fault under: an outcome, a flag, or the name of a known error."""
    blame: Blame | None = None
    reason: str | None = None
    fix: str | None = None


def _sentence(text: str) -> str:
    text = one_line(text, 500)
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "…")) else ".")


def _diagnosis(
    evidence: Evidence, cause: str, blame: Blame, reason: str, fix: str | None = None
) -> Diagnosis:
    specific = evidence.stack.fixes.get(cause) if evidence.stack else None
    return Diagnosis(cause, blame, _sentence(reason), fix or specific or _FIXES.get(cause))


def _stack_error(evidence: Evidence, outcome: str) -> Diagnosis:
    action = "refused the request" if outcome in ("gated", "rejected") else "failed"
    if known := evidence.known_error:
        signature = known.signature
        # Advice on one stack's flags would mislead on another that happens to use the same words.
        applies = signature.identifies or known.stack.name in (evidence.stack_name, "generic")
        reason = _sentence(f"the server {action} because {signature.because}")
        return Diagnosis(known.name, signature.blame, reason, signature.fix if applies else None)
    status = evidence.status
    if evidence.error is not None:
        said = f": {one_line(evidence.error, 200)}" if evidence.error else ""
        blame: Blame = "harness" if status in (401, 403) else "undetermined"
        fix = "Check the harness's API key." if status in (401, 403) else None
        if status == 404 and not evidence.reply.error:
            fix = "Check the path: a `base_url` for this API usually ends in `/v1`."
        return Diagnosis(outcome, blame, _sentence(f"the server {action} (HTTP {status}){said}"), fix)
    if outcome == "server_parse_failure":
        return _diagnosis(evidence, outcome, "undetermined", "the server announced calls and sent none")
    if not evidence.reply.is_api:
        reason = f"the server answered HTTP {status} with something that is not this API"
        fix = "Check that the upstream URL is the API's, with no login page or redirect in front of it."
        return _diagnosis(evidence, outcome, "undetermined", reason, fix)
    return _diagnosis(
        evidence, outcome, "undetermined", "the reply stopped with no finish reason and no error"
    )


def _bad_call(evidence: Evidence, outcome: str) -> Diagnosis:
    checked = next(checked for checked in evidence.calls if checked.fault == outcome)
    subject = f"the call to {one_line(checked.call.name, 80)}" if checked.call.name else "a call"
    verb = {"malformed_call": "does not parse", "unknown_tool": "cannot run"}.get(
        outcome, "breaks its schema"
    )
    reason = f"{subject} {verb}: {checked.problem}"
    # Only text shows what the model wrote, and only if nothing cut it short. A native call has been
    # through the stack's parser, which can cause any of these faults.
    cut = outcome == "malformed_call" and evidence.request.has_stop_strings
    as_written = checked.call.source != "native" and not cut
    fix = "Check that none of the request's `stop` strings can occur inside a call." if cut else None
    return _diagnosis(evidence, outcome, "model" if as_written else "undetermined", reason, fix)


def _text_call(evidence: Evidence) -> Diagnosis:
    call = next(checked.call for checked in evidence.calls if checked.call.source != "native")
    dialect = dialects.BY_NAME[call.dialect or ""]
    reason = (
        f"a valid call in {dialect.title} format came back as text, which most harnesses take for an answer"
    )
    # Without markers, the model may as well have strayed from the format that the parser reads.
    return _diagnosis(evidence, "text_call", "stack" if dialect.marked else "undetermined", reason)


def _no_call(evidence: Evidence, outcome: str) -> Diagnosis:
    if outcome == "truncated":
        where = "inside a call" if evidence.calls else "before any call"
        return _diagnosis(evidence, outcome, "undetermined", f"the token limit ended the reply {where}")
    if outcome == "empty":
        only = "only reasoning" if evidence.reply.reasoning or evidence.reply.content.strip() else "nothing"
        return _diagnosis(evidence, outcome, "undetermined", f"the reply finished with {only} in it")
    if evidence.wants_call:
        return _diagnosis(evidence, outcome, "undetermined", "a call was wanted, and the reply is prose")
    return Diagnosis()


def _of_outcome(evidence: Evidence, outcome: str) -> Diagnosis:
    exchange = evidence.exchange
    match outcome:
        case "proxy_refused":
            return _diagnosis(evidence, outcome, "harness", exchange.error or "Toolglass refused the request")
        case "passthrough" if evidence.unreadable:
            return Diagnosis(reason=_sentence(f"not analysed, because {evidence.unreadable}"))
        case "transport_error":
            reason = exchange.error or "Toolglass stopped before the reply was complete"
            return _diagnosis(evidence, outcome, "undetermined", reason)
        case "client_abort":
            fix = "If nobody cancelled it, raise the harness's time-out: local models can be slow to start."
            return _diagnosis(evidence, outcome, "harness", "the harness hung up before the reply ended", fix)
        case "server_parse_failure" | "gated" | "rejected" | "server_error":
            return _stack_error(evidence, outcome)
        case "malformed_call" | "unknown_tool" | "invalid_arguments":
            return _bad_call(evidence, outcome)
        case "text_call":
            return _text_call(evidence)
        case "truncated" | "empty" | "prose":
            return _no_call(evidence, outcome)
    return Diagnosis()


# Flags that explain an exchange better than its outcome does, strongest first.
_FLAG_REASONS: dict[str, tuple[Blame, str]] = {
    "tools_dropped": ("stack", "the server left the tools out of the prompt"),
    "output_swallowed": ("stack", "the server discarded the model's output"),
    "length_masked": ("stack", "the server hid that the token limit cut the reply"),
}


def diagnose(evidence: Evidence, outcome: str, flags: dict[str, str]) -> Diagnosis:
    for flag, (blame, reason) in _FLAG_REASONS.items():
        if flag in flags:
            fix = _RAISE_LIMIT if (flag, outcome) == ("output_swallowed", "truncated") else None
            return _diagnosis(evidence, flag, blame, f"{reason}: {flags[flag]}", fix)
    return _of_outcome(evidence, outcome)
