"""Live tests need real stacks, named in the environment.

docs/internals/development.md lists what they serve.
"""

import os

import pytest

from tests.support.running import Serve

STACKS = {
    "ollama": "TOOLGLASS_LIVE_OLLAMA",
    "llamacpp-granite": "TOOLGLASS_LIVE_LLAMACPP_GRANITE",
    "llamacpp-smollm2": "TOOLGLASS_LIVE_LLAMACPP_SMOLLM2",
}


@pytest.fixture(scope="session")
def stacks():
    if missing := [variable for variable in STACKS.values() if not os.environ.get(variable)]:
        pytest.exit(f"the live tests need the addresses of real stacks in {', '.join(missing)}", 2)
    return {name: os.environ[variable] for name, variable in STACKS.items()}


@pytest.fixture
def live(stacks, sqlite_db, tmp_path):
    options = [part for name, url in stacks.items() for part in ("--upstream", f"{name}={url}")]
    with Serve(sqlite_db, tmp_path, *options, config="") as serve:
        yield serve
