import pytest

from tests.support.threaded import ThreadedProxy


@pytest.fixture
def serve(upstream):
    """Starts a witness in front of `upstream`, once the test has given that its script."""
    started = []

    def start(starter=ThreadedProxy, **settings):
        started.append(starter(upstream.url, **{"witness": True} | settings))
        return started[-1]

    yield start
    for proxy in started:
        proxy.stop()
