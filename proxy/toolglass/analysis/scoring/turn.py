"""Scores one turn against its gold, and names the first stage of the sieve that it fails."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass.analysis.scoring import bfcl, matching
from toolglass.analysis.scoring.matching import ParsedCall
from toolglass_adapters.formats.bfcl import sendable
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.wire.jsonio import JsonObject

STAGES = ("served", "attempted", "parsed", "right_tool", "right_argument_names", "right_values")
"""After the error analysis of VAKRA (arXiv 2608.12282), with the serving stages in front."""


class Turn(NamedTuple):
    outcome: str
    produced: bool
    hidden: bool
    calls: Sequence[tuple[str, JsonObject | None]]
    """Native or in text. Arguments are None where they do not parse."""


class Score(NamedTuple):
    correct: bool | None
    """None when the model's answer is not known, which is never restraint."""
    failed_stage: str | None


_RIGHT, _UNANSWERED = Score(True, None), Score(None, "served")
_WRONG_AT = {stage: Score(False, stage) for stage in STAGES}


def _restraint(turn: Turn, parses: bool) -> tuple[Score, Score]:
    """The scores of a turn that wanted no call.

    A call that was not wanted fails at `attempted`, the stage that decides whether to call.
    """
    default = _RIGHT if not turn.calls and turn.outcome != Outcome.TRUNCATED else _WRONG_AT["attempted"]
    return default, default if parses else _RIGHT


def _before_arguments(turn: Turn, calls: list[ParsedCall], gold: Gold) -> Score | None:
    if not turn.calls:
        return _WRONG_AT["attempted"]
    if len(calls) < len(turn.calls):
        return _WRONG_AT["parsed"]
    return None if sorted([made.name for made in calls]) == gold.names else _WRONG_AT["right_tool"]


def scores(turn: Turn, gold: Gold) -> tuple[Score, Score]:
    """A turn's scores, by the default rule and by BFCL's."""
    if not turn.produced or turn.hidden:
        return _UNANSWERED, _UNANSWERED
    # A harness of the user's own may have offered BFCL's names with their dots.
    calls = [
        ParsedCall(
            name if name in gold.offered or turn.outcome == Outcome.UNKNOWN_TOOL else sendable(name),
            arguments,
        )
        for name, arguments in turn.calls
        if arguments is not None
    ]
    if not gold.calls:
        return _restraint(turn, len(calls) == len(turn.calls))
    if wrong := _before_arguments(turn, calls, gold):
        return wrong, wrong
    by_default, by_bfcl = matching.matches(calls, gold), bfcl.matches(calls, gold)
    named = by_default or matching.pair_off(calls, gold.calls, matching.has_right_names)
    wrong = _WRONG_AT["right_values" if named else "right_argument_names"]
    return _RIGHT if by_default else wrong, _RIGHT if by_bfcl else wrong


def stages_by_tool(turn: Turn, gold: Gold) -> dict[str, tuple[str | None, str | None]]:
    """For each of the gold's tools, the stages that its own calls fail, by the same two rules.

    Only for a turn with several tools: one of them may have been called rightly beside a wrong call.
    """
    names = [name if name in gold.offered else sendable(name) for name, _ in turn.calls]
    if len({*gold.names, *names}) < 2:
        return {}
    found = {}
    for tool in dict.fromkeys(gold.names):
        own = [call for call, name in zip(turn.calls, names, strict=True) if name == tool]
        wanted = Gold([call for call in gold.calls if call.name == tool], gold.tools, gold.nested_choices)
        if own:
            default, by_bfcl = scores(turn._replace(calls=own), wanted)
            found[tool] = default.failed_stage, by_bfcl.failed_stage
    return found
