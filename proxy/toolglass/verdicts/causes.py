"""Looks up what a failure is filed under: an outcome, a flag, or a known error."""

from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import OUTCOMES
from toolglass.verdicts.records import Cause
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame
from toolglass_adapters.stacks import Stack


def code_of(cause: str) -> str:
    """The outcome or flag behind a cause. A known error stands for its outcome."""
    known = stacks.KNOWN_ERRORS.get(cause)
    return known.signature.outcome if known else cause


def record_of(cause: str) -> Cause:
    """The record of a cause. One from a plug-in that is not loaded here gets a plain one."""
    code = code_of(cause)
    return OUTCOMES.get(code) or FLAGS.get(code) or Cause(name=code, meaning=f"It has the flag {code}.")


def meaning_of(cause: str) -> str:
    """A sentence on a cause that quotes nothing from the wire."""
    known = stacks.KNOWN_ERRORS.get(cause)
    return f"The server said that {known.signature.because}." if known else record_of(cause).meaning


def fix_for(stack: Stack | None, cause: str) -> str | None:
    """The stack's own fix for a cause, or else the general one."""
    known = stacks.KNOWN_ERRORS.get(cause)
    return (
        (stack and stack.fixes.get(cause)) or (known and known.signature.fix) or record_of(cause).fix or None
    )


def blame_of(cause: str) -> Blame:
    """Whose fault a cause is, where no exchange shows otherwise."""
    known = stacks.KNOWN_ERRORS.get(cause)
    return known.signature.blame if known else record_of(cause).blame or Blame.UNDETERMINED
