"""Puts outcome, flags and blame together."""

from dataclasses import dataclass
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.verdicts.attribution import settled
from toolglass.verdicts.blame import Diagnosis, diagnose
from toolglass.verdicts.calls import check_call
from toolglass.verdicts.checks.prompt import flags_of
from toolglass.verdicts.facts import Evidence, gather
from toolglass.verdicts.observations import Observed
from toolglass.verdicts.outcomes import OUTSIDE_RATES, PRODUCED, outcome_of
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.model.exchange import Exchange

VERSION = 5
"""Stored with each verdict. Raise it when a change can give the same bytes another verdict."""


class Standing(NamedTuple):
    """What the rates need to know about an exchange, beside its outcome."""

    counted: bool
    """It offered tools or has gold, is no probe, and its outcome is not outside all rates."""
    produced: bool
    """The model saw the tools, and the reply shows what it wrote."""
    rightful: bool
    """Prose where no call was due."""
    attempted: bool
    hidden: bool
    """The stack hid the model's output."""
    delivered: bool
    """The harness received native calls, all of them valid."""


@dataclass(slots=True)
class Verdict:
    evidence: Evidence
    outcome: str
    flags: dict[str, str]
    unchecked: list[str]
    diagnosis: Diagnosis
    standing: Standing

    @property
    def dialect(self) -> str | None:
        return next((checked.call.dialect for checked in self.evidence.calls if checked.call.dialect), None)


def _standing(evidence: Evidence, outcome: str, flags: dict[str, str]) -> Standing:
    wants_call = evidence.wants_call
    if evidence.delivered is evidence.reply:
        native = [checked for checked in evidence.calls if checked.call.source == "native"]
    else:
        native = [check_call(call, evidence.request.tools) for call in evidence.delivered.calls]
    saw_tools = "tools_dropped" not in flags or evidence.has(Trait.LISTS_TOOLS)
    return Standing(
        counted=evidence.measured and outcome not in OUTSIDE_RATES and not evidence.exchange.probe,
        produced=outcome in PRODUCED and saw_tools,
        rightful=outcome == "prose"
        and (evidence.request.follows_result if wants_call is None else not wants_call),
        attempted=outcome in PRODUCED and bool(evidence.calls),
        hidden=outcome == "server_parse_failure" or "output_swallowed" in flags,
        delivered=outcome in PRODUCED and bool(native) and not any(checked.fault for checked in native),
    )


def _judge(evidence: Evidence) -> Verdict:
    outcome = outcome_of(evidence)
    flags, unchecked = flags_of(evidence, outcome)
    observed = Observed(evidence) if evidence.exchange.observations else None
    if observed:
        observed.revise_flags(outcome, flags, unchecked)
    diagnosis = diagnose(evidence, outcome, flags, unchecked)
    if observed:
        diagnosis = settled(diagnosis, evidence, outcome, observed)
    return Verdict(evidence, outcome, flags, unchecked, diagnosis, _standing(evidence, outcome, flags))


def classify(exchange: Exchange, gold: Gold | None = None) -> Verdict:
    return _judge(gather(exchange, gold))


def unanalysed(exchange: Exchange, why: str) -> Verdict:
    """The verdict for an exchange that the classifier failed on: it is kept, and counts nowhere."""
    return _judge(Evidence(exchange, unreadable=why))
