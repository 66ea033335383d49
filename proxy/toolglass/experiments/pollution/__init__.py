"""Misleading history for any suite, modelled on ContextPollute-Bench (arXiv 2608.06057)."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from random import Random

from toolglass.experiments.pollution.interventions import INTERVENTIONS, earlier_turns
from toolglass.experiments.pollution.oracle import oracle_messages
from toolglass.experiments.pollution.values import UnfitError
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.triples import Triple
from toolglass_adapters.wire.jsonio import JsonObject

__all__ = ["INTERVENTIONS", "triples_of", "views_of"]

_LONGEST_STEM = 160


def _view(case: Case, messages: list[JsonObject], view: str, intervention: str | None = None) -> Case:
    tags = (
        case.tags | {"view": view, "pair": case.id} | ({"intervention": intervention} if intervention else {})
    )
    digest = sha256(case.id.encode()).hexdigest()[:8]
    stem = case.id if len(case.id) <= _LONGEST_STEM else case.id[:_LONGEST_STEM] + digest
    name = case.id if view == "original" else f"{stem}~{intervention or view}"
    return replace(case, id=name, messages=messages, tags=tags)


def _polluted_views(case: Case, seed: int, chosen: Collection[str], crossed: bool) -> Iterator[Case]:
    """New turns go before the case's own, which therefore keep their meaning and have the last word."""
    start = next((n for n, message in enumerate(case.messages) if message["role"] == "user"), None)
    for name in INTERVENTIONS:
        if name in chosen and start is not None:
            try:
                turns = earlier_turns(name, case, Random(f"{seed} {case.id} {name}"), crossed=crossed)
            except UnfitError:
                continue
            yield _view(case, [*case.messages[:start], *turns, *case.messages[start:]], "polluted", name)


def views_of(
    case: Case,
    seed: int,
    chosen: Collection[str] = INTERVENTIONS.keys(),
    most: int | None = None,
    *,
    crossed: bool = True,
) -> list[Case]:
    """A case as it is, polluted in each way that fits or in a sample of `most` of them, and as its oracle."""
    polluted = list(_polluted_views(case, seed, chosen, crossed))
    if most is not None and len(polluted) > most:
        polluted = Random(f"{seed} {case.id}").sample(polluted, most)
    return [_view(case, case.messages, "original"), *polluted, _view(case, oracle_messages(case), "oracle")]


def triples_of(views: Sequence[Case]) -> list[Triple]:
    """A triple for each polluted view among those that `views_of` gave."""
    original, *polluted, oracle = views
    return [
        Triple(view.id, original.id, view.tags["intervention"], view.messages, oracle.messages, view.gold)
        for view in polluted
    ]
