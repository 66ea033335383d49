"""Says in plain words what went wrong, worst first."""

from collections.abc import Iterable
from dataclasses import dataclass

from toolglass.util.text import count
from toolglass.verdicts.outcomes import NAMES
from toolglass_adapters import stacks

# What happened, for each outcome and flag that is a fault. The order is from worst to mildest.
_HAPPENED = {
    "gated": "the server refused {share}",
    "tools_dropped": "the server left the tools out of the prompt in {share}",
    "transport_error": "the connection failed in {share}",
    "rejected": "the server refused {share}",
    "output_swallowed": "the server discarded the model's output in {share}",
    "server_parse_failure": "the server failed on {share}",
    "server_error": "the server failed on {share}",
    "prompt_truncated": "the server silently shortened the prompt in {share}",
    "stream_mismatch": "the server lost the call only when streaming in {share}",
    "constraint_ignored": "the server ignored the channel's constraint in {share}",
    "grammar_forced": "the server's grammar replaced the model's tool or value in {share}",
    "call_in_reasoning": "the reasoning parser took the call in {share}",
    "text_call": "a valid call came back as text in {share}",
    "length_masked": "the token limit was reached and the server did not say so in {share}",
    "malformed_call": "a call did not parse in {share}",
    "unknown_tool": "a call named a tool that was not offered in {share}",
    "invalid_arguments": "a call broke its tool's schema in {share}",
    "truncated": "the token limit cut off the reply to {share}",
    "empty": "the reply to {share} was empty",
    "prose": "a call was wanted and prose came back in {share}",
    "tool_choice_ignored": "the server ignored tool_choice in {share}",
    "schema_stripped": "the server left part of a schema out of the prompt in {share}",
    "repeated_call": "the same call was made again, after the same result, in {share}",
    "irregular_call": "a call came in a form that breaks clients in {share}",
    "parallel_ignored": "the server sent several calls although that was turned off in {share}",
    "n_ignored": "the server ignored n in {share}",
    "client_abort": "the harness hung up on {share}",
}
_SEVERITY = {code: rank for rank, code in enumerate(_HAPPENED)}
_UNDEFINED = {
    "gated": "The model never ran, so fidelity is undefined, not 0%.",
    "rejected": "The model never ran, so fidelity is undefined, not 0%.",
    "tools_dropped": "The model never saw them, so fidelity is undefined, not 0%.",
}


@dataclass(frozen=True, slots=True)
class Setup:
    stack: str | None
    stack_version: str | None
    model: str | None
    channel: str
    replay: str | None = None
    """The run, for requests that `replay` sent again."""

    def __str__(self) -> str:
        where = " ".join(filter(None, (stack_title(self.stack), self.stack_version)))
        named = (self.model or "an unnamed model") + (f" on {where}" if where else "")
        channel = f", channel {self.channel}" * (self.channel != "native")
        return named + channel + (f", replay {self.replay}" if self.replay else "")


@dataclass(frozen=True, slots=True)
class Fault:
    """Exchanges of one set-up that failed in one way."""

    setup: Setup
    cause: str
    blame: str
    count: int
    total: int
    """All the set-up's counted exchanges."""
    produced: int
    """Those of them that count as produced."""
    example_id: str
    reason: str
    fix: str | None


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    """An outcome or a flag."""
    blame: str
    stack: str | None
    stack_version: str | None
    model: str | None
    channel: str
    count: int
    total: int
    message: str
    evidence: str | None
    """The example's own reason, where it adds to the message."""
    fix: str | None
    example_id: str
    cause: str
    """The known error, or else `code`."""
    replay: str | None


def stack_title(name: str | None) -> str | None:
    stack = stacks.BY_NAME.get(name or "")
    return stack.title if stack else name


def _share(fault: Fault) -> str:
    if fault.count < fault.total:
        return f"{fault.count:,} of {count(fault.total, 'request')}"
    return "the only request" if fault.total == 1 else f"all {count(fault.total, 'request')}"


def _evidence(fault: Fault, code: str) -> str:
    """A flag's reason starts by saying what the message already has."""
    reason = fault.reason.partition(": ")[2] if code not in NAMES else ""
    return reason or fault.reason


def _finding(fault: Fault, rule: str) -> Finding:
    known, setup = stacks.KNOWN_ERRORS.get(fault.cause), fault.setup
    code = known.signature.outcome if known else fault.cause
    happened = _HAPPENED.get(code, code + " in {share}").format(share=_share(fault))
    message = f"{setup}: {happened}" + (f" because {known.signature.because}." if known else ".")
    ignored = rule == "paper" and code == "tools_dropped"
    if fault.count == fault.total and code in _UNDEFINED and not (ignored or fault.produced):
        message += " " + _UNDEFINED[code]
    return Finding(
        code=code,
        blame=fault.blame,
        stack=setup.stack,
        stack_version=setup.stack_version,
        model=setup.model,
        channel=setup.channel,
        count=fault.count,
        total=fault.total,
        message=message,
        evidence=None if known else _evidence(fault, code),
        fix=fault.fix,
        example_id=fault.example_id,
        cause=fault.cause,
        replay=setup.replay,
    )


def findings_of(faults: Iterable[Fault], rule: str) -> list[Finding]:
    """Worst first: faults that spoil most of a set-up's requests, and then by kind and by share."""

    def badness(finding: Finding) -> tuple[bool, int, float, str]:
        share = finding.count / finding.total
        return share <= 0.5, _SEVERITY.get(finding.code, len(_SEVERITY)), -share, finding.message

    return sorted((_finding(fault, rule) for fault in faults), key=badness)
