"""Keeps the cases of `basics` out of training, so that it stays a fair test."""

from collections.abc import Hashable, Sequence
from functools import cache

from toolglass.api.bad_lines import BadLines
from toolglass.experiments.run.suites import BUILT_IN
from toolglass.recorder.files import load_suite
from toolglass.training.data.splitting import user_turns
from toolglass.util.monitor import SILENT
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.formats.triples import Triple
from toolglass_adapters.wire.jsonio import JsonObject


def _identity(messages: Sequence[JsonObject], gold: Gold) -> Hashable:
    """What every view of a case has in common, whatever its id."""
    return user_turns(messages)[-1:], frozenset(gold.offered)


@cache
def _basics() -> set[Hashable]:
    cases = load_suite(BUILT_IN["basics"], None, BadLines("basics", SILENT))
    return {_identity(case.messages, case.gold) for case in cases}


def is_from_basics(triple: Triple) -> bool:
    return _identity(triple.polluted, triple.gold) in _basics()
