"""Why an exchange failed, whose fault that is, and what to do."""

from typing import NamedTuple

from toolglass.util.text import capitalised, full_stop, one_line
from toolglass.verdicts.causes import fix_for, record_of
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.records import Flag
from toolglass_adapters.model.codes import Blame
from toolglass_adapters.stacks.base import Stack


class Diagnosis(NamedTuple):
    """Why an exchange failed, whose fault that is, and what to do. If nothing failed, there is no cause,
    and only a missed edit is blamed on anyone.
    """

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
    return full_stop(capitalised(one_line(text, 900)))


def diagnosis_of(
    facts: Facts, cause: str, reason: str, blame: Blame | None = None, fix: str | None = None
) -> Diagnosis:
    """A diagnosis whose blame and fix are those of the cause's record, unless others are given."""
    return Diagnosis(
        cause, blame or record_of(cause).blame, sentence(reason), fix or fix_for(facts.stack, cause)
    )


def remark_on(flag: Flag, evidence: str, stack: Stack | None, party: Blame | None = None) -> Diagnosis:
    """The reason and fix of a flag that failed no call, so that there is no cause."""
    fix = flag.fix_by_party[party] if party else fix_for(stack, flag.name)
    return Diagnosis(blame=party, reason=sentence(flag.reason_with(evidence)), remedy=fix)
