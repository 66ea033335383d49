"""The `toolglass` fixture. pytest loads this for every project, so it imports nothing heavy."""

from collections.abc import Iterator
from typing import Any

import pytest

import toolglass


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "the serving stack behind the `toolglass` fixture"
    parser.getgroup("toolglass").addoption("--toolglass-upstream", metavar="URL", help=about)
    parser.addini("toolglass_upstream", about)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "toolglass(**settings): settings for the `toolglass` fixture")


@pytest.fixture
def toolglass_upstream(pytestconfig: pytest.Config) -> str | None:
    """The stack's URL.

    Override this fixture for a stack that the tests start. None leaves it to the settings.
    """
    return pytestconfig.getoption("toolglass_upstream") or pytestconfig.getini("toolglass_upstream") or None


@pytest.fixture(name="toolglass")
def proxy_fixture(
    request: pytest.FixtureRequest, toolglass_upstream: str | None, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["toolglass.Proxy"]:
    """A running proxy with the witness, and its own database. Use `base_url` and `assert_ok()`."""
    folder = tmp_path_factory.mktemp("toolglass")
    settings: dict[str, Any] = {
        "upstream": toolglass_upstream,
        "witness": True,
        "db": folder / "toolglass.db",
        "spool_dir": folder / "spool",
    }
    for marker in reversed(list(request.node.iter_markers("toolglass"))):
        settings |= marker.kwargs
    try:
        proxy = toolglass.serve(**settings)
    except toolglass.ToolglassError as error:
        if settings["upstream"] is None:
            error.add_note("Name the stack with `pytest --toolglass-upstream URL`.")
        raise
    with proxy:
        yield proxy
