"""The sequential test, on simulated episodes. `tests/bench/incident_cost.py` measures it at length."""

import random
from statistics import median

import pytest

from tests.support.deployment import FAULTS, episodes, found_in
from toolglass.analysis.incidents.scopes import Scope
from toolglass.analysis.incidents.watcher import Seen, Watcher

SOURCE = ("m", "gpu", None, None, None)


def watched(exchanges):
    watcher = Watcher({}, [])
    watcher.add(exchanges)
    return watcher.courses


@pytest.mark.parametrize("scope", FAULTS, ids=str)
def test_a_rise_is_found_soon_and_in_its_scope(scope):
    found = [found_in(scope, seed) for seed in range(11)]
    assert median(delay for delay, _ in found) <= 30
    assert sum(scopes == [scope] for _, scopes in found) >= 9


@pytest.mark.parametrize("usual", [0.01, 0.15])
def test_steady_traffic_raises_none(usual):
    assert watched(episodes(random.Random(1), 0, 30_000, usual)) == []


def test_it_ends_when_the_rate_is_back_and_opens_again():
    chance, scope = random.Random(2), Scope(model="m1")
    spans = [(0, 3000, None), (3000, 5000, scope), (5000, 8000, None), (8000, 9000, scope)]
    first, second = watched(
        one for start, end, bad in spans for one in episodes(chance, start, end, 0.01, bad)
    )
    assert (first.scope, second.scope, second.ended_us) == (scope, scope, None)
    assert (abs(first.started_us / 10**6 - 3000) < 100, abs(first.ended_us / 10**6 - 5000) < 200) == (
        True,
        True,
    )
    assert (first.before.rate < 0.02, 0.25 < first.since.rate < 0.35) == (True, True)


def test_a_new_replica_is_named_and_its_incident_ends_when_it_is_taken_away():
    def turns(start, end, replicas):
        for number in range(start, end):
            replica = replicas[number % len(replicas)]
            cause = "text_call" if replica == "new" else None
            yield Seen(number * 10**6, str(number), cause, ("m", "gpu", replica, None, None))

    [course] = watched(
        [*turns(0, 900, "abc"), *turns(900, 1000, ["a", "b", "new"]), *turns(1000, 3000, "ab")]
    )
    assert (course.scope, course.has_no_traffic, course.ended_us) == (Scope(replica="new"), True, 998 * 10**6)


def test_one_episode_that_fails_again_and_again_is_no_incident():
    sound = [Seen(number, str(number), None, SOURCE) for number in range(500)]
    assert watched([*sound, *(Seen(500 + turn, "loop", "empty", SOURCE) for turn in range(100))]) == []


def test_episodes_that_run_side_by_side_and_fail_late_raise_none():
    chance, exchanges = random.Random(3), []
    for wave in range(30):
        for turn in range(3):
            for number in range(64):
                cause = "empty" if turn == 2 and chance.random() < 0.3 else None
                exchanges.append(Seen(len(exchanges), f"{wave} {number}", cause, SOURCE))
    assert watched(exchanges) == []
