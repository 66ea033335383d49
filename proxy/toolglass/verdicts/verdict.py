"""Puts outcome, flags and blame together."""

from dataclasses import dataclass
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.verdicts.advice import with_advice
from toolglass.verdicts.attribution import attributed
from toolglass.verdicts.blame import diagnose
from toolglass.verdicts.calls import CheckedCall, can_run, is_of_another_kind
from toolglass.verdicts.checks import flags_of
from toolglass.verdicts.diagnosis import Diagnosis
from toolglass.verdicts.experiments import settled, with_tested_fix
from toolglass.verdicts.facts import Facts, facts_of
from toolglass.verdicts.observations import Observations
from toolglass.verdicts.outcomes import BAD_CALLS, OUTSIDE_RATES, PRODUCED, outcome_of
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange

VERSION = 13
"""Stored with each verdict. Raise it when a change can give the same bytes another verdict."""

_OF_A_CALL_IN_TEXT = (Outcome.TEXT_CALL, FlagName.CALL_IN_REASONING)
_UNUSABLE = BAD_CALLS | {Outcome.TRUNCATED}


class RateFacts(NamedTuple):
    """What the rates need to know about an exchange, beside its outcome."""

    counted: bool
    """It offered tools or has gold, is no probe, and no outcome or flag puts it outside all rates."""
    produced: bool
    """The model saw the tools, and the reply shows what it wrote."""
    rightful: bool
    """Prose where no call was due."""
    attempted: bool
    hidden: bool
    """The stack hid the model's output."""
    delivered: bool
    """The harness received native calls, all of them valid."""
    masked: bool
    """The outcome hides a cut or a wrong call. It counts as it would have if the stack had shown that."""


LOADED_PLUGINS: list[str] = []
"""Each as `name==version`. They take part in every verdict of this process."""


@dataclass(slots=True, repr=False)
class Verdict:
    """The judgement of one exchange."""

    facts: Facts
    outcome: Outcome
    flags: dict[str, str]
    """The raised flags, each with its evidence."""
    unchecked: list[str]
    """The checks that could not be made."""
    diagnosis: Diagnosis
    rate_facts: RateFacts
    plugins: tuple[str, ...] = ()
    basis: str = "wire"
    """What the blame rests on: `wire`, `witness`, `repeats` of the request, or `explain`'s `experiments`."""

    def __repr__(self) -> str:
        shown = {
            "outcome": str(self.outcome),
            "blame": self.blame and str(self.blame),
            "reason": self.reason,
            "fix": self.fix,
        }
        return (
            f"Verdict({', '.join(f'{key}={value!r}' for key, value in shown.items())}, flags={self.flags!r})"
        )

    @property
    def said(self) -> str | None:
        """The model's raw output, where it is known to be this reply's."""
        return self.facts.said.text if self.said_from and self.facts.said else None

    @property
    def said_from(self) -> str | None:
        """`generation` or `replay`."""
        said = self.facts.said
        return said.source if said and said.source in ("generation", "replay") else None

    @property
    def blame(self) -> Blame | None:
        """Whose fault it is. None if nothing failed."""
        return self.diagnosis.blame

    @property
    def repaired(self) -> bool:
        """Whether a channel gave the harness a usable reply in spite of the fault."""
        facts, cause, has_calls = self.facts, self.diagnosis.cause, self.rate_facts.delivered
        if cause == FlagName.TOOLS_DROPPED and facts.has(Trait.LISTS_TOOLS):  # the model saw the hint
            return has_calls or (self.outcome == Outcome.PROSE and not facts.wants_call)
        is_restored = self.outcome == Outcome.TEXT_CALL and has_calls and cause in _OF_A_CALL_IN_TEXT
        return facts.exchange.repaired or is_restored

    @property
    def reason(self) -> str | None:
        return self.diagnosis.reason

    @property
    def fix(self) -> str | None:
        return self.diagnosis.fix

    @property
    def calls(self) -> list[CheckedCall]:
        """The calls that were attempted, native or in text."""
        return self.facts.calls

    @property
    def dialect(self) -> str | None:
        """The dialect of the first call that came as text."""
        return next((checked.call.dialect for checked in self.calls if checked.call.dialect), None)

    @property
    def stack(self) -> str | None:
        return self.facts.stack_name

    @property
    def stack_version(self) -> str | None:
        return self.facts.stack_version


def _is_delivered(facts: Facts, outcome: Outcome) -> bool:
    """Whether the harness got calls, and could run them all."""
    calls, tools = facts.delivered.calls, facts.request.tools
    if facts.delivered is not facts.reply:
        return bool(calls) and facts.delivered.error is None and all(can_run(call, tools) for call in calls)
    native = [checked for checked in facts.calls if checked.call.source == "native"]
    is_valid = outcome in PRODUCED and bool(native) and not any(checked.fault for checked in native)
    return is_valid and not any(is_of_another_kind(call, tools) for call in calls)


def _is_masked(outcome: Outcome, flags: dict[str, str], cause: str | None) -> bool:
    is_cut = FlagName.LENGTH_MASKED in flags or outcome == Outcome.TRUNCATED
    is_shown = outcome in _UNUSABLE and FlagName.OUTPUT_SWALLOWED not in flags
    return (is_cut or cause in _UNUSABLE) and not is_shown


def _rate_facts(facts: Facts, outcome: Outcome, flags: dict[str, str], cause: str | None) -> RateFacts:
    saw_tools = FlagName.TOOLS_DROPPED not in flags or facts.has(Trait.LISTS_TOOLS)
    is_outside = outcome in OUTSIDE_RATES or FlagName.WRONG_PATH in flags
    is_hidden = outcome == Outcome.SERVER_PARSE_FAILURE or FlagName.OUTPUT_SWALLOWED in flags
    is_masked = _is_masked(outcome, flags, cause)
    has_tried = bool(facts.calls) or (is_masked and (is_hidden or cause in BAD_CALLS))
    return RateFacts(
        counted=facts.measured and not (is_outside or facts.exchange.probe),
        produced=(outcome in PRODUCED or is_masked) and saw_tools,
        rightful=outcome == Outcome.PROSE and facts.prose_is_rightful and not is_masked,
        attempted=(outcome in PRODUCED or is_masked) and has_tried,
        hidden=is_hidden,
        delivered=_is_delivered(facts, outcome),
        masked=is_masked,
    )


def judge(facts: Facts) -> Verdict:
    outcome, basis = outcome_of(facts), "wire"
    flags, unchecked = flags_of(facts, outcome)
    observed = Observations(facts) if facts.exchange.observations else None
    if observed:
        observed.revise_flags(outcome, flags, unchecked)
    diagnosis = diagnose(facts, outcome, flags, unchecked)
    if observed:
        diagnosis, basis = attributed(diagnosis, facts, outcome, flags, observed)
        if found := settled(diagnosis, facts, outcome, flags):
            diagnosis, basis = found, "experiments"
    diagnosis = with_advice(diagnosis, facts, outcome, flags)
    diagnosis = with_tested_fix(diagnosis, facts) if observed else diagnosis
    rate_facts = _rate_facts(facts, outcome, flags, diagnosis.cause)
    return Verdict(facts, outcome, flags, unchecked, diagnosis, rate_facts, tuple(LOADED_PLUGINS), basis)


def classify(exchange: Exchange, gold: Gold | None = None) -> Verdict:
    return judge(facts_of(exchange, gold))


def unanalysed(exchange: Exchange, why: str) -> Verdict:
    """The verdict for an exchange that the classifier failed on: it is kept, and counts nowhere."""
    return judge(Facts(exchange, unreadable=why))
