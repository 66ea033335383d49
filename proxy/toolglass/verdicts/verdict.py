"""Puts outcome, flags and blame together."""

from dataclasses import dataclass
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.verdicts.attribution import settled
from toolglass.verdicts.blame import Diagnosis, diagnose
from toolglass.verdicts.calls import check_call
from toolglass.verdicts.checks.prompt import flags_of
from toolglass.verdicts.facts import Facts, facts_of
from toolglass.verdicts.observations import Observations
from toolglass.verdicts.outcomes import OUTSIDE_RATES, PRODUCED, outcome_of
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.model.exchange import Exchange

VERSION = 5
"""Stored with each verdict. Raise it when a change can give the same bytes another verdict."""


class RateFacts(NamedTuple):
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
    facts: Facts
    outcome: str
    flags: dict[str, str]
    unchecked: list[str]
    diagnosis: Diagnosis
    rate_facts: RateFacts

    @property
    def dialect(self) -> str | None:
        return next((checked.call.dialect for checked in self.facts.calls if checked.call.dialect), None)


def _rate_facts(facts: Facts, outcome: str, flags: dict[str, str]) -> RateFacts:
    wants_call = facts.wants_call
    if facts.delivered is facts.reply:
        native = [checked for checked in facts.calls if checked.call.source == "native"]
    else:
        native = [check_call(call, facts.request.tools) for call in facts.delivered.calls]
    saw_tools = "tools_dropped" not in flags or facts.has(Trait.LISTS_TOOLS)
    return RateFacts(
        counted=facts.measured and outcome not in OUTSIDE_RATES and not facts.exchange.probe,
        produced=outcome in PRODUCED and saw_tools,
        rightful=outcome == "prose"
        and (facts.request.follows_result if wants_call is None else not wants_call),
        attempted=outcome in PRODUCED and bool(facts.calls),
        hidden=outcome == "server_parse_failure" or "output_swallowed" in flags,
        delivered=outcome in PRODUCED and bool(native) and not any(checked.fault for checked in native),
    )


def _judge(facts: Facts) -> Verdict:
    outcome = outcome_of(facts)
    flags, unchecked = flags_of(facts, outcome)
    observed = Observations(facts) if facts.exchange.observations else None
    if observed:
        observed.revise_flags(outcome, flags, unchecked)
    diagnosis = diagnose(facts, outcome, flags, unchecked)
    if observed:
        diagnosis = settled(diagnosis, facts, outcome, observed)
    return Verdict(facts, outcome, flags, unchecked, diagnosis, _rate_facts(facts, outcome, flags))


def classify(exchange: Exchange, gold: Gold | None = None) -> Verdict:
    return _judge(facts_of(exchange, gold))


def unanalysed(exchange: Exchange, why: str) -> Verdict:
    """The verdict for an exchange that the classifier failed on: it is kept, and counts nowhere."""
    return _judge(Facts(exchange, unreadable=why))
