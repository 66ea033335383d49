"""Simulated traffic of 5 models, 3 replicas, 4 clients and 2 harnesses: 86 scopes, one episode a second."""

import random

from toolglass.analysis.incidents.scopes import Scope
from toolglass.analysis.incidents.watcher import Seen, Watcher

CAUSES = ("text_call", "empty", "invalid_arguments")
FAULTS = (
    Scope(),
    Scope(model="m1"),
    Scope(replica="r1"),
    Scope(client="c1"),
    Scope(model="m1", replica="r1"),
)
_NAMES = {"m": 5, "u": 1, "r": 3, "c": 4, "h": 2}


def episodes(chance, start, end, usual, faulty=None):
    """Each cause has the usual rate, but the first has 30% in a faulty scope."""
    for number in range(start, end):
        source = tuple(f"{letter}{chance.randrange(size)}" for letter, size in _NAMES.items())
        first = 0.3 if faulty is not None and faulty.holds(source) else usual
        [cause] = chance.choices([*CAUSES, None], [first, usual, usual, 1 - first - 2 * usual])
        yield Seen(number * 10**6, str(number), cause, source)


def found_in(scope, seed, before=7500):
    """How many of the scope's episodes it took, and the scopes of the incidents 100 of them later."""
    chance, watcher, delay, count = random.Random(seed), Watcher({}, []), 0, 0
    watcher.add(episodes(chance, 0, before, 0.01))
    for one in episodes(chance, before, before + 20_000, 0.01, scope):
        watcher.add([one])
        count += scope.holds(one.source)
        delay = delay or (count if watcher.courses else 0)
        if delay and count > delay + 100:
            break
    return delay or count, [course.scope for course in watcher.courses]
