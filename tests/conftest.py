import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import Postgres, find_programs
from tests.support.running import Serve
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for name in list(os.environ):
    if name.startswith("TOOLGLASS_") and not name.startswith("TOOLGLASS_LIVE_"):
        del os.environ[name]

# No harness may report home.
os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    OTEL_SDK_DISABLED="true",
    DO_NOT_TRACK="1",
)


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run the faults and the fuzzers at full length")


@pytest.fixture
def soak(request):
    return request.config.getoption("--soak")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture(scope="session")
def postgres():
    programs = find_programs()
    if programs is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb is not installed")
    server = Postgres(programs)
    yield server
    server.remove()


@pytest.fixture
def sqlite_db(tmp_path):
    return tmp_path / "test.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, sqlite_db):
    return sqlite_db if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def _shared_upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def upstream(_shared_upstream):
    _shared_upstream.reset()
    return _shared_upstream


@pytest.fixture(scope="session")
def _shared_proxy(_shared_upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    with Serve(folder / "proxy.db", folder, "--upstream", _shared_upstream.url + "/v1") as serve:
        yield serve
        assert "Traceback" not in serve.output


@pytest.fixture
def proxy(_shared_proxy, upstream):
    """One `serve` in front of `upstream`, for the tests that leave it running."""
    return _shared_proxy
