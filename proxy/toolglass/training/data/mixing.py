"""Seeded orders that keep calling and not calling in balance."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from random import Random
from typing import TypeVar

from toolglass_adapters.formats.triples import Triple

T = TypeVar("T")


def evenly_mixed(items: Iterable[T], kind_of: Callable[[T], Hashable], rng: Random) -> list[T]:
    """A random order in which every stretch has each kind in about its share of the whole."""
    kinds = defaultdict(list)
    for item in items:
        kinds[kind_of(item)].append(item)
    placed = [
        ((place + 0.5) / len(alike), item)
        for alike in kinds.values()
        for place, item in enumerate(rng.sample(alike, len(alike)))
    ]
    return [item for _, item in sorted(placed, key=lambda one: one[0])]


def training_order(triples: Sequence[Triple], seed: int) -> Iterator[int]:
    """Places in `triples`, without end. Each pass has each original case once, in another of its triples.

    More interventions fit a case that wants a call, so an order of triples would teach a habit of calling.
    """
    rng, by_pair = Random(seed), defaultdict(list)
    for place, triple in enumerate(triples):
        by_pair[triple.pair].append(place)
    cases = [rng.sample(places, len(places)) for places in by_pair.values()]
    for passes in count():
        for places in evenly_mixed(cases, lambda places: bool(triples[places[0]].gold.calls), rng):
            yield places[passes % len(places)]
