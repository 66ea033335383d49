import pytest
from scipy.stats import binomtest

from toolglass.analysis.stats.intervals import beta, bootstrap


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1] * 8, (0.6306, 1)),
        ([0.9] * 8, (0.5988, 0.9296)),
        ([0, 0, 0, 0, 0.5, 0.5, 0.75, 1], (0.1068, 0.6766)),
    ],
)
def test_the_default_interval_meets_its_vectors(values, expected):
    assert beta(values) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (1, 1), (0, 8), (3, 8), (371, 400), (99_999, 100_000)])
def test_on_zeros_and_ones_it_is_clopper_pearson(hits, n):
    assert beta([1] * hits + [0] * (n - hits)) == pytest.approx(
        tuple(binomtest(hits, n).proportion_ci()), abs=1e-8
    )


def test_the_bootstrap_is_seeded_and_ignores_order():
    values = [n / 17 for n in range(17)]
    assert bootstrap(values) == bootstrap(values[::-1]) != bootstrap(values, seed=1)
