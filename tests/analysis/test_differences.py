"""Seeded simulations of the promises that `compare` and `replay --until-decided` make."""

import random
from statistics import fmean, median

import pytest

from toolglass.analysis.stats.differences import added, estimate, paired
from toolglass.analysis.stats.sampling import Budget, quotas, stratified
from toolglass.analysis.stats.sequential import SequentialTest


def coins(a, b, turns=1):
    def draw(rng):
        return fmean((rng.random() < b) - (rng.random() < a) for _ in range(turns))

    return draw, b - a


def two_point(rare, often, chance):
    return lambda rng: rare if rng.random() < chance else often, chance * rare + (1 - chance) * often


def until_decided(draw, margin, rng, budget=400):
    test = SequentialTest(margin)
    while test.units < budget and not test.over:
        test.add(draw(rng))
    return test


@pytest.mark.parametrize("margin", [0, 0.1])
@pytest.mark.parametrize(
    "equal",
    [coins(0.5, 0.5), coins(0.9, 0.9), two_point(-1, 1, 0.5), two_point(-0.9, 0.1, 0.1)],
    ids=list("abcd"),
)
def test_looking_after_every_pair_decides_falsely_at_most_once_in_twenty(equal, margin):
    rng = random.Random(1)
    assert fmean(until_decided(equal[0], margin, rng, 150).answer != "undecided" for _ in range(1000)) <= 0.05


def test_a_real_gap_is_found_early_and_in_its_direction():
    rng = random.Random(2)
    for (draw, _), answer in ((coins(0.3, 0.7), "better"), (coins(0.7, 0.3), "worse")):
        tests = [until_decided(draw, 0, rng) for _ in range(200)]
        assert {test.answer for test in tests} == {answer}
        assert median(test.units for test in tests) < 30


def test_equal_sides_stop_once_the_margin_is_ruled_out():
    test = until_decided(lambda rng: 0, 0.2, None)
    assert (test.answer, test.within_margin) == ("undecided", True)
    assert test.units < 40
    assert not until_decided(lambda rng: 0, 0, None).over


@pytest.mark.parametrize("episodes", [8, 30])
@pytest.mark.parametrize(
    "truth",
    [
        coins(0.5, 0.5),
        coins(0.6, 0.9),
        coins(0, 0.9),
        coins(0.5, 0.7, 10),
        two_point(-1, 0.2, 0.05),
        two_point(1, 0, 0.1),
    ],
    ids=list("abcdef"),
)
def test_paired_intervals_cover(truth, episodes):
    rng, (draw, mean) = random.Random(3), truth
    found = (paired([draw(rng) for _ in range(episodes)]) for _ in range(1500))
    assert fmean(one.low <= mean <= one.high for one in found) >= 0.93


@pytest.mark.parametrize("episodes", [8, 30])
def test_unpaired_intervals_cover(episodes):
    rng = random.Random(4)

    def side(chance):
        return estimate([rng.random() < chance for _ in range(episodes)])

    found = (added(side(0.9), -side(0.5)) for _ in range(1500))
    assert fmean(one.low <= 0.4 <= one.high for one in found) >= 0.93


def test_a_stratified_sample_gives_every_group_its_share():
    groups = {f"{group}{n}": group for group, size in (("a", 70), ("b", 28), ("c", 2)) for n in range(size)}
    assert quotas(groups, 10) == {"a": 7, "b": 2, "c": 1}
    sample = stratified(groups, Budget(10, percent=True).of(100), seed=5)
    assert sorted(name[0] for name in sample) == list("aaaaaaabbc")
    assert sample == stratified(dict(reversed(groups.items())), 10, seed=5) != stratified(groups, 10, seed=6)
