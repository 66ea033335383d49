import pytest

import toolglass


@pytest.fixture
def serve(upstream):
    """Starts a witness in front of `upstream`, once the test has given that its script."""
    started = []

    def start(**settings):
        started.append(toolglass.serve(upstream.url, **{"witness": True} | settings))
        return started[-1]

    yield start
    for proxy in started:
        proxy.stop()
