"""What makes two failures the same fault."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from toolglass.verdicts import Verdict
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.codes import Blame, FlagName, Outcome

OF_THE_PROMPT = (
    *(FlagName.TOOLS_DROPPED, FlagName.PROMPT_TRUNCATED, FlagName.PROMPT_ALTERED),
    *(FlagName.TOOLS_SKIPPED, FlagName.SCHEMA_STRIPPED),
)
_OF_THE_OUTPUT = (FlagName.CALL_ALTERED, FlagName.CALL_DROPPED)
_PARTICULARS = re.compile(r"""(?<!\w)(['"`]).*?(?:\1|$)|\w*(?:[\d_]|[a-z][A-Z])\w*""", re.S)
_ALIKE = 0.7


def _error_words(verdict: Verdict) -> list[str]:
    """Without what it quotes of one request."""
    return re.findall(r"\w+", _PARTICULARS.sub(" ", (verdict.facts.error or "")[:400]).lower())


def kind_of_change(verdict: Verdict) -> str | None:
    said = verdict.facts.said
    if not (said and said.differences and said.differences.changes):
        return None
    _, written, arrived = said.differences.changes[0]
    if isinstance(written, str) and isinstance(arrived, str):
        return "white space" if written.split() == arrived.split() else "text"
    return "number" if isinstance(written, int | float) and isinstance(arrived, int | float) else "type"


@dataclass(frozen=True, slots=True)
class Fault:
    cause: str
    """An outcome, a flag or a known error."""
    example: Verdict

    @property
    def is_an_error(self) -> bool:
        return self.example.facts.error is not None

    @property
    def precedes_the_model(self) -> bool:
        """Whether it comes whatever the model would write, so that sampling does not matter."""
        return self.cause in OF_THE_PROMPT or self.example.outcome in (Outcome.GATED, Outcome.REJECTED)

    def _is_the_same_error(self, verdict: Verdict) -> bool:
        mine, theirs = self.example.facts, verdict.facts
        if theirs.error is None or (mine.status, mine.known_error) != (theirs.status, theirs.known_error):
            return False
        is_specific = mine.known_error and mine.known_error.signature.outcome == Outcome.SERVER_PARSE_FAILURE
        return (
            bool(is_specific)
            or SequenceMatcher(None, _error_words(self.example), _error_words(verdict)).ratio() >= _ALIKE
        )

    def recurs_in(self, verdict: Verdict) -> bool:
        """Evidence may have settled a blame that was open, but must not have moved one that was known."""
        if self.cause in OF_THE_PROMPT and self.cause in self.example.flags:
            return self.cause in verdict.flags
        if len({self.example.blame, verdict.blame} - {Blame.UNDETERMINED, None}) > 1:
            return False
        if self.is_an_error:
            return self._is_the_same_error(verdict)
        if self.cause in _OF_THE_OUTPUT and verdict.diagnosis.cause != self.cause:
            return False
        is_flagged = (
            self.cause not in FLAGS or self.cause == FlagName.STREAM_MISMATCH or self.cause in verdict.flags
        )
        is_alike = self.cause != FlagName.CALL_ALTERED or kind_of_change(verdict) == kind_of_change(
            self.example
        )
        return (
            is_flagged
            and is_alike
            and verdict.outcome == self.example.outcome
            and verdict.facts.error is None
        )

    def is_gone_from(self, verdict: Verdict) -> bool:
        """Whether a reply shows that it is gone. One with no call, or another fault, may not show that."""
        if verdict.outcome not in FINISHED or self.recurs_in(verdict):
            return False
        if self.precedes_the_model:
            needs_the_prompt = self.cause in OF_THE_PROMPT and self.example.facts.observed("prompt")
            is_unchecked = self.cause in verdict.unchecked or (
                needs_the_prompt and not verdict.facts.observed("prompt")
            )
            return not is_unchecked and verdict.blame != Blame.STACK
        is_seen = self.cause not in _OF_THE_OUTPUT or verdict.facts.said is not None
        wanted_no_call = self.example.outcome == Outcome.SERVER_ERROR and verdict.outcome == Outcome.PROSE
        return (
            is_seen and verdict.diagnosis.cause is None and (verdict.rate_facts.delivered or wanted_no_call)
        )


def fault_of(verdict: Verdict) -> Fault | None:
    """What failed it, or else the worst loss in its prompt."""
    cause = verdict.diagnosis.cause or next((str(one) for one in OF_THE_PROMPT if one in verdict.flags), None)
    return Fault(cause, verdict) if cause else None
