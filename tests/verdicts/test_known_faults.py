"""The README's figures, from the recordings of stacks whose model wrote a known text."""

import pytest

from tests.bench.known_faults import tallies


@pytest.mark.parametrize(
    ("name", "faults", "placed"),
    [
        ("usual", 480, {"chat": 480, "responses": 476, "messages": 476}),
        ("current", 270, {"chat": 265, "responses": 265, "messages": 265}),
    ],
)
def test_the_right_party_is_named_on_each_api_and_never_a_wrong_one(name, faults, placed):
    found = {api: (one["faults"], one["placed"], one["wrong party"]) for api, one in tallies(name).items()}
    assert found == {api: (faults, number, 0) for api, number in placed.items()}
