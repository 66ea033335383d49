"""Flags for a reply that differs from what the model wrote. They need the model's raw output."""

from toolglass.util.text import clip, count, first_few
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.differences import CallDifferences
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.records import UNCHECKED, Flag, Unchecked
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.observation import WITNESSED


def _differences(facts: Facts) -> CallDifferences | None:
    return facts.said.differences if facts.said else None


def call_altered(facts: Facts, _outcome: Outcome) -> str | Unchecked | None:
    if not facts.exchange.observations:
        return None
    if found := _differences(facts):
        return "; ".join(map(str, found.changes[:3])) or None
    was_tried = any(one.kind in WITNESSED for one in facts.exchange.observations)
    return UNCHECKED if was_tried else None


def dropped_calls(facts: Facts) -> list[CheckedCall]:
    """The calls that were written and did not arrive, unless the request asked for just that."""
    found, sent = _differences(facts), facts.sent
    if found is None or sent.choice == "none" or (not sent.parallel and facts.calls):
        return []
    return [one for one in found.dropped if one.call.source != "reasoning" and not one.call.doubt]


def call_dropped(facts: Facts, _outcome: Outcome) -> str | None:
    if facts.said is None or not (dropped := dropped_calls(facts)):
        return None
    names = first_few([clip(one.name, 80) or "one with no name" for one in dropped], 3)
    written = count(len(facts.said.calls), "call")
    return f"the model wrote {written}, and the reply has {len(facts.calls)}: it lacks {names}"


def slot_lost(facts: Facts, _outcome: Outcome) -> str | None:
    silence = facts.exchange.observations and facts.observed("no_answer")
    return silence.reply if silence and facts.stack and facts.stack.loses_slots else None


RECORDS = (
    Flag(
        name=FlagName.CALL_ALTERED,
        meaning="A value differs between what the model wrote and what the harness got.",
        check=call_altered,
        blame=Blame.STACK,
        severity=86,
        explains="never",
        finding="the server changed a call that the model wrote rightly in {share}",
        fix="The server's parser changes this value, so upgrade the server or report it.",
        advice="review",
    ),
    Flag(
        name=FlagName.CALL_DROPPED,
        meaning="The model wrote more calls than the harness got.",
        check=call_dropped,
        blame=Blame.STACK,
        severity=87,
        explains="never",
        finding="the server lost a call that the model wrote rightly in {share}",
        fix="Check that the server's tool-call parser fits this model.",
        advice="review",
    ),
    Flag(
        name=FlagName.SLOT_LOST,
        meaning="After its parser failed, the server answered no further request.",
        check=slot_lost,
        blame=Blame.STACK,
        severity=99,
        own_finding=True,
        explains="never",
        finding="the server's parser failed, and the server then stopped answering, in {share}",
        fix=(
            "If requests still hang, restart the server: its parser's error has probably taken a slot for "
            "good. Then apply the fix for that error."
        ),
    ),
)
