"""The record that defines an outcome or a flag. Blame, reports, the guard and the docs all read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Final, Literal, TypeAlias

from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.codes import Blame, Outcome


class Unchecked(Enum):
    """The type of `UNCHECKED`."""

    UNCHECKED = "unchecked"


UNCHECKED: Final = Unchecked.UNCHECKED
"""What a check gives when the exchange does not say. No flag is then no proof of health."""

Check: TypeAlias = Callable[[Facts, Outcome], str | Unchecked | None]
"""Gives its evidence if the flag is raised, None if all is well, or `UNCHECKED`."""
Advice: TypeAlias = Literal["stop", "retry", "review"]
_NOT_OF_THE_REQUEST = (
    Outcome.TRANSPORT_ERROR,
    Outcome.CLIENT_ABORT,
    Outcome.PROXY_REFUSED,
    Outcome.TRUNCATED,
)
Explains: TypeAlias = Literal["always", "if_open", "unless_failed", "never"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    """What outcomes and flags have in common: each can be the cause that a report files a failure under."""

    name: str
    meaning: str
    """One sentence. It also stands in for a reason where the wire's text may not be kept."""
    blame: Blame | None = None
    """Whose fault it is, unless the exchange shows otherwise."""
    severity: int = 15
    """From 0 to 100. It orders findings, and of several flags the most severe explains an exchange."""
    finding: str | None = None
    """What a report says, with `{share}` for "3 of 8 requests"."""
    undefined_because: str | None = None
    """Why fidelity is undefined, when this is the cause of every request."""
    fix: str | None = None
    """For stacks that have none of their own."""
    advice: Advice | None = None
    """What the guard makes of a step that has it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OutcomeRule(Cause):
    """An outcome, and the test for it."""

    name: Outcome
    applies: Callable[[Facts], bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class Flag(Cause):
    """A fault that the outcome does not show, and the check that raises it."""

    check: Check | None
    """None for a flag that only `explain` and `doctor` can find."""
    reason: str | None = None
    """How a verdict's reason starts, before the check's evidence. By default it is the meaning."""
    explains: Explains = "unless_failed"
    """When it is the exchange's cause: even if the outcome is a fault too, unless that fault is known to be
    the stack's or the connection's, only if the outcome is no fault, or never."""
    own_finding: bool = False
    """Whether a report names it, with its blame and fix, even where it is not the exchange's cause."""
    auto_repairs: bool = False
    """Whether its fix should offer that channel."""
    needs_wire: bool = True
    """Whether it is skipped for an exchange that was made from a transcript."""
    attribute: Callable[[Facts, Outcome], tuple[Blame, str | None] | None] | None = None
    """Another blame and fix, for the exchanges in which the usual ones would be wrong."""
    fix_by_party: Mapping[Blame, str] = field(default_factory=dict)
    """For a flag whose party varies. It names one even where it failed no turn."""

    def outweighs(self, cause: str | None, blame: str | None) -> bool:
        """Whether it explains an exchange better than the cause that its outcome gives."""
        if cause in (None, Outcome.PROSE):
            return self.explains != "never"
        is_open = blame != Blame.STACK and cause not in _NOT_OF_THE_REQUEST
        return self.explains == "always" or (self.explains == "if_open" and is_open)

    def party_in(self, facts: Facts, outcome: Outcome) -> Blame | None:
        found = self.attribute(facts, outcome) if self.attribute and self.fix_by_party else None
        return found[0] if found else None

    def reason_with(self, evidence: str) -> str:
        return f"{self.reason or self.meaning.rstrip('.')}: {evidence}"
