"""Settles the blame that the wire left open, from what `explain` observed."""

from toolglass.verdicts.blame import FIXES, Diagnosis, fix_for, sentence
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.observations import Observations, describe
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.prompt_losses import PromptLosses

_BAD_CALLS = ("malformed_call", "unknown_tool", "invalid_arguments")
_HIDDEN = ("server_parse_failure", "empty")


def _never_shown(calls: list[CheckedCall], losses: PromptLosses | None) -> str | None:
    """The keyword that a call breaks, if the model's prompt did not have it."""
    for checked in calls if losses else ():
        lost = losses.keywords.get(checked.call.name, []) if losses else []
        for keyword in checked.keywords:
            if keyword in lost or f"parameter {keyword}" in lost:
                return keyword
    return None


def _by_what_was_written(
    diagnosis: Diagnosis, facts: Facts, outcome: str, observed: Observations
) -> Diagnosis:
    written = observed.written()
    if written is None:
        return diagnosis
    shown = f"{written.source} that the model wrote {describe(written.calls)}"
    diagnosis = diagnosis._replace(reason=sentence(f"{(diagnosis.reason or '').rstrip('.')}; {shown}"))
    # A stop string is the harness's, and can break a call that the model was writing well.
    if diagnosis.blame != "undetermined" or not written.calls or facts.sent.has_stop_strings:
        return diagnosis
    faults = {checked.fault for checked in written.calls} - {None}
    if not faults:
        return diagnosis._replace(blame="stack")
    return diagnosis._replace(blame="model") if outcome in _HIDDEN or outcome in faults else diagnosis


def settled(diagnosis: Diagnosis, facts: Facts, outcome: str, observed: Observations) -> Diagnosis:
    losses, stripped = observed.losses, fix_for(facts.stack, "schema_stripped")
    if diagnosis.cause == "prompt_truncated" and losses and losses.of_history and not losses.by_age:
        return diagnosis._replace(fix=FIXES["history_lost"])
    if diagnosis.cause == "invalid_arguments" and (keyword := _never_shown(facts.calls, losses)):
        reason = (
            f"the server stripped the schema: the call breaks `{keyword}`, which the model was never shown"
        )
        return Diagnosis("schema_stripped", "stack", sentence(reason), stripped)
    own_cause = diagnosis.cause in (outcome, "output_swallowed") or facts.known_error is not None
    if outcome in (*_BAD_CALLS, *_HIDDEN) and own_cause and diagnosis.blame != "model":
        return _by_what_was_written(diagnosis, facts, outcome, observed)
    if diagnosis.cause is None and outcome in FINISHED and losses and losses.keywords:
        reason = f"the server stripped the schema: {losses.of_schemas}"
        return Diagnosis("schema_stripped", "stack", sentence(reason), stripped)
    return diagnosis
