"""Attributes the blame that the wire left open, from what `explain` observed."""

from toolglass.verdicts.blame import Diagnosis, diagnosis_of, sentence
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.checks.prompt import RENDER_HISTORY
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.observations import Observations, describe
from toolglass.verdicts.outcomes import BAD_CALLS, FINISHED
from toolglass.verdicts.prompt_losses import PromptLosses
from toolglass_adapters.model.codes import Blame, FlagName, Outcome

_HIDDEN = (Outcome.SERVER_PARSE_FAILURE, Outcome.EMPTY)


def _never_shown(calls: list[CheckedCall], losses: PromptLosses | None) -> str | None:
    """The keyword that a call breaks, if the model's prompt did not have it."""
    for checked in calls if losses else ():
        lost = losses.keywords.get(checked.call.name, []) if losses else []
        for keyword in checked.keywords:
            if keyword in lost or f"parameter {keyword}" in lost:
                return keyword
    return None


def _by_what_was_written(
    diagnosis: Diagnosis, facts: Facts, outcome: Outcome, observed: Observations
) -> Diagnosis:
    written = observed.written()
    if written is None:
        return diagnosis
    shown = f"{written.source} that the model wrote {describe(written.calls)}"
    diagnosis = diagnosis._replace(reason=sentence(f"{(diagnosis.reason or '').rstrip('.')}; {shown}"))
    # A stop string is the harness's, and can break a call that the model was writing well.
    if diagnosis.blame != Blame.UNDETERMINED or not written.calls or facts.sent.has_stop_strings:
        return diagnosis
    faults = {checked.fault for checked in written.calls} - {None}
    if not faults:
        return diagnosis._replace(blame=Blame.STACK)
    return diagnosis._replace(blame=Blame.MODEL) if outcome in _HIDDEN or outcome in faults else diagnosis


def attributed(diagnosis: Diagnosis, facts: Facts, outcome: Outcome, observed: Observations) -> Diagnosis:
    losses = observed.losses
    if diagnosis.cause == FlagName.PROMPT_TRUNCATED and losses and losses.of_history and not losses.by_age:
        return diagnosis._replace(remedy=RENDER_HISTORY, workaround=None)
    if diagnosis.cause == Outcome.INVALID_ARGUMENTS and (keyword := _never_shown(facts.calls, losses)):
        reason = (
            f"the server stripped the schema: the call breaks `{keyword}`, which the model was never shown"
        )
        return diagnosis_of(facts, FlagName.SCHEMA_STRIPPED, reason)
    own_cause = diagnosis.cause in (outcome, FlagName.OUTPUT_SWALLOWED) or facts.known_error is not None
    if outcome in (*BAD_CALLS, *_HIDDEN) and own_cause and diagnosis.blame != Blame.MODEL:
        return _by_what_was_written(diagnosis, facts, outcome, observed)
    if diagnosis.cause is None and outcome in FINISHED and losses and losses.keywords:
        reason = f"the server stripped the schema: {losses.of_schemas}"
        return diagnosis_of(facts, FlagName.SCHEMA_STRIPPED, reason)
    return diagnosis
