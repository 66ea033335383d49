"""Says in plain words what went wrong, worst first."""

from collections.abc import Iterable
from dataclasses import dataclass

from toolglass.util.text import all_of, count
from toolglass.verdicts.causes import meaning_of, record_of
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame, FlagName


@dataclass(frozen=True, slots=True)
class Setup:
    """A model on a stack, and the channel that offered it tools."""

    stack: str | None
    stack_version: str | None
    model: str | None
    channel: str
    replay: str | None = None
    """The run, for requests that `replay` sent again."""

    def __str__(self) -> str:
        where = " ".join(filter(None, (stack_title(self.stack), self.stack_version)))
        named = (self.model or "an unnamed model") + (f" on {where}" if where else "")
        channel = f", channel {self.channel}" if self.channel != "native" else ""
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
    evidence: str | None
    """What the example shows."""
    fix: str | None
    is_cause: bool = True
    """False for a flag that these exchanges have, but that is not why they failed, if they did."""
    turns: int = 0
    """Those of them that are failed turns."""
    accepted: int = 0
    """Those of them with an invalid call that the harness ran without an error."""
    repaired: int = 0
    avoided: int = 0


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that went wrong on one set-up, how often, and what to do."""

    code: str
    """An outcome or a flag."""
    blame: Blame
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
    is_cause: bool
    """False for a flag that is worth mending, though it is not why these exchanges failed, if they did."""
    repaired: int = 0
    """Those of `count` in which a channel gave the harness a usable reply all the same."""
    avoided: int = 0
    """Further requests that `auto` sent by another channel, because it knew of this fault."""
    turns_lost: int = 0
    """The turns that failed so: not retried, repaired, or accepted by the harness all the same."""
    tool: str | None = None
    """For wrong answers, the tool that the gold or the task needs."""
    first_seen: str | None = None
    last_seen: str | None = None
    """These two are over all the traffic that the filters match. A wrong answer has neither."""
    ongoing: bool = True
    """False once the traffic has gone on without it."""
    counts_tasks: bool = False
    """Whether `count` and `total` are tasks, and not exchanges."""

    @property
    def setup(self) -> Setup:
        return Setup(self.stack, self.stack_version, self.model, self.channel, self.replay)


def stack_title(name: str | None) -> str | None:
    stack = stacks.BY_NAME.get(name or "")
    return stack.title if stack else name


def _share(fault: Fault) -> str:
    if fault.count < fault.total:
        return f"{fault.count:,} of {count(fault.total, 'request')}"
    return all_of(fault.total, "request")


def what_happened(cause: str, share: str) -> str:
    """A sentence, without its capital. `share` says to which requests, as in "3 of 8 requests"."""
    known, record = stacks.KNOWN_ERRORS.get(cause), record_of(cause)
    happened = (record.finding or record.name + " in {share}").replace("{share}", share)
    return happened + (f" because {known.signature.because}." if known else ".")


def _with_repairs(message: str, fault: Fault) -> str:
    if not fault.count:
        avoided = f"Toolglass sent {count(fault.avoided, 'request')} by another channel"
        return f"{fault.setup}: {avoided}, to avoid a known fault. {meaning_of(fault.cause)}"
    some = (
        "it"
        if fault.count == 1
        else "them all"
        if fault.repaired == fault.count
        else f"{fault.repaired:,} of them"
    )
    done = [f"repaired {some}"] if fault.repaired else []
    done += [f"avoided the fault in {count(fault.avoided, 'more request')}"] if fault.avoided else []
    return f"{message} Toolglass {', and '.join(done)}. With the fix, no repair is needed."


def _finding(fault: Fault, rule: str) -> Finding:
    setup, record = fault.setup, record_of(fault.cause)
    code, message = record.name, f"{setup}: {what_happened(fault.cause, _share(fault))}"
    ignored = rule == "paper" and code == FlagName.TOOLS_DROPPED
    if fault.count == fault.total and record.undefined_because and not (ignored or fault.produced):
        message += f" {record.undefined_because}, so fidelity is undefined, not 0%."
    if fault.repaired or fault.avoided:
        message = _with_repairs(message, fault)
    if fault.accepted:
        which = "it" if fault.count == 1 else f"{fault.accepted:,} of them"
        message += f" The harness accepted {which} all the same."
    return Finding(
        code=str(code),
        blame=Blame(fault.blame),
        stack=setup.stack,
        stack_version=setup.stack_version,
        model=setup.model,
        channel=setup.channel,
        count=fault.count,
        total=fault.total,
        message=message,
        evidence=fault.evidence,
        fix=fault.fix,
        example_id=fault.example_id,
        cause=fault.cause,
        replay=setup.replay,
        is_cause=fault.is_cause,
        repaired=fault.repaired,
        avoided=fault.avoided,
        turns_lost=fault.turns,
    )


def findings_of(faults: Iterable[Fault], rule: str, others: Iterable[Finding] = ()) -> list[Finding]:
    """The findings for a report's faults, by the turns that they cost, and then by kind and by share."""

    def badness(one: Finding) -> tuple[int, bool, int, float, str]:
        severity, share = record_of(one.code).severity, one.count / one.total
        return -one.turns_lost, not one.is_cause, -severity, -share, one.message

    return sorted([*(_finding(fault, rule) for fault in faults), *others], key=badness)
