"""What `explain`'s experiments show: the change that ended a fault, and whose fault that makes it."""

from typing import Literal, TypeAlias

from toolglass.verdicts.causes import fix_for
from toolglass.verdicts.diagnosis import Diagnosis, sentence
from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.observation import Observation

ChangeName: TypeAlias = Literal[
    "streaming",
    "api",
    "parser",
    "context",
    "keyword",
    "shorter",
    "limit",
    "field",
    "tools",
    "history",
    "channel",
]
_OF_THE_STACK = ("streaming", "api", "parser", "context", "keyword")
"""Each leaves a valid request that asks for the same. Only the server can fail on one and not the other."""
_CAUSES = {"streaming": FlagName.STREAM_MISMATCH, "context": FlagName.PROMPT_TRUNCATED}


def experiments_in(facts: Facts) -> list[Observation]:
    return [one for one in facts.exchange.observations if one.kind == "experiment" and one.applies]


def decisive(facts: Facts) -> list[Observation]:
    """Those that ended the fault."""
    return [one for one in experiments_in(facts) if one.reply]


def tested_fix(facts: Facts) -> str | None:
    """The last is the narrowest, but no harness can do without its history."""
    found = sorted(decisive(facts), key=lambda one: one.outcome != "history")
    return found[-1].reply if found else None


def settled(diagnosis: Diagnosis, facts: Facts, outcome: Outcome, flags: dict[str, str]) -> Diagnosis | None:
    """The diagnosis of a failure whose blame was open, if an experiment settles it. It may raise a flag."""
    found = next((one for one in decisive(facts) if one.outcome in _OF_THE_STACK), None)
    if found is None or diagnosis.blame not in (None, Blame.UNDETERMINED):
        return None
    if diagnosis.cause is None and outcome != Outcome.PROSE:
        return None
    if (flag := _CAUSES.get(found.outcome or "")) and (
        flag == FlagName.STREAM_MISMATCH or facts.error is None
    ):
        flags.setdefault(flag, found.text)
        return Diagnosis(
            flag, Blame.STACK, diagnosis.reason if diagnosis.cause else None, fix_for(facts.stack, flag)
        )
    reason = diagnosis.reason if diagnosis.cause else "The reply has no call."
    return Diagnosis(diagnosis.cause or outcome, Blame.STACK, reason, "Upgrade the server, or report it.")


def with_tested_fix(diagnosis: Diagnosis, facts: Facts) -> Diagnosis:
    if not (found := decisive(facts)):
        return diagnosis
    reason = " ".join(filter(None, [diagnosis.reason, *(sentence(one.text) for one in found)]))
    fix = " ".join(filter(None, [f"Tested: {tested_fix(facts)}", diagnosis.remedy]))
    return diagnosis._replace(reason=reason, remedy=fix)
