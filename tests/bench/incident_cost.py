"""How well incidents are found, and at what cost: python tests/bench/incident_cost.py [method] [DB]

A database that is given is filled to a million exchanges, and kept.
"""

import random
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from unittest import mock

import big_store

import toolglass
from toolglass.analysis.incidents.watcher import Watcher
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.store.query import report
from toolglass.store.write.incidents import look
from toolglass.util import clock

sys.path.append(str(Path(__file__).parents[2]))
from tests.support import deployment

TRIALS, SOUND = 100, 100_000


def method():
    for scope in deployment.FAULTS:
        found = [deployment.found_in(scope, seed) for seed in range(TRIALS)]
        right = sum(scopes == [scope] for _, scopes in found)
        print(f"{scope}: after {median(one for one, _ in found):g} episodes, right in {right} of {TRIALS}")
    for usual, runs in ((0.01, 10), (0.1, 5)):
        watchers = [Watcher({}, []) for _ in range(runs)]
        for seed, watcher in enumerate(watchers):
            watcher.add(deployment.episodes(random.Random(seed), 0, SOUND, usual))
        false = sum(len(one.courses) for one in watchers)
        print(f"three causes at {usual:.0%}: {false} false incidents in {runs * SOUND:,} episodes")


def recording():
    """A look after each 5,000 exchanges, as when the recorder is busy."""
    exchanges = (replace(one, case=None) for one in big_store.traffic(clock.now_us(), 1))
    storing = looking = 0
    with tempfile.TemporaryDirectory() as folder, migrated(Settings(db=f"{folder}/new.db")) as database:
        for _ in range(8):
            storing += big_store.record(database, list(islice(exchanges, 5000)))
            began = time.perf_counter()
            look(database)
            looking += time.perf_counter() - began
    print(f"looking adds {looking / storing:.1%} to the recorder's time")


def reporting(db):
    with migrated(Settings(db=db)) as database:
        size = big_store.grow(database, 10**6)
        look(database)

    def seconds():
        began = time.perf_counter()
        toolglass.open(db).report()
        return time.perf_counter() - began

    ratios, _ = [], seconds()
    for _ in range(5):
        with mock.patch.multiple(
            report, incidents_in=lambda *_: [], with_sightings=lambda _, found, *__: found
        ):
            without = seconds()
        ratios.append(seconds() / without)
    print(f"incidents and dates make the report on {size:,} take {median(ratios):.2f} times as long")


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["method"]:
        if argument == "method":
            method()
        else:
            reporting(argument)
            recording()
