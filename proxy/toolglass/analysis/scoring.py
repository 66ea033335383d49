"""Scores one turn against its gold, and names the first stage of the sieve that it fails."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass.analysis import bfcl_rule, matching
from toolglass.analysis.matching import Made
from toolglass_adapters.formats.bfcl import sendable
from toolglass_adapters.gold import Gold
from toolglass_adapters.jsonio import JsonObject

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


def _wrong_at(stage: str) -> Score:
    return Score(False, stage)


def _restraint(turn: Turn, parses: bool, rule: str) -> Score:
    """A call that was not wanted fails at `attempted`, the stage that decides whether to call."""
    held_back = not turn.calls and turn.outcome != "truncated"
    return _RIGHT if held_back or (rule == "bfcl" and not parses) else _wrong_at("attempted")


def score(turn: Turn, gold: Gold, rule: str) -> Score:
    if not turn.produced or turn.hidden:
        return _UNANSWERED
    # A harness of the user's own may have offered BFCL's names with their dots.
    calls = [
        Made(name if name in gold.offered or turn.outcome == "unknown_tool" else sendable(name), arguments)
        for name, arguments in turn.calls
        if arguments is not None
    ]
    parses = len(calls) == len(turn.calls)
    if not gold.calls:
        return _restraint(turn, parses, rule)
    if not turn.calls:
        return _wrong_at("attempted")
    if not parses:
        return _wrong_at("parsed")
    if sorted([made.name for made in calls]) != sorted([wanted.name for wanted in gold.calls]):
        return _wrong_at("right_tool")
    if (bfcl_rule if rule == "bfcl" else matching).matches(calls, gold):
        return _RIGHT
    named = matching.pair_off(calls, gold.calls, matching.has_right_names)
    return _wrong_at("right_values" if named else "right_argument_names")
