"""Runs the examples of the Python guide as they are written, on a scripted stack."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.models import calling, serving

GUIDE = (Path(__file__).parents[2] / "docs/guides/python.md").read_text()
*SCRIPT, TEST = re.findall(r"^```python\n(.*?)^```", GUIDE, re.S | re.M)


@pytest.fixture(autouse=True)
def _granite(upstream):
    upstream.script = serving({"granite": lambda request: calling(request["tools"][0]["function"]["name"])})


async def test_the_examples_run_in_order_as_in_a_notebook(upstream, capsys):
    names = {}
    for example in SCRIPT:
        exec(example.replace("http://127.0.0.1:11434", upstream.url), names)
    shown = capsys.readouterr().out
    for expected in (
        "{'valid_call': 1}",
        "valid_call [('uptime', {})]",
        "`.Tools`",
        "100% [2%-100%]",
        "4 of 4",
    ):
        assert expected in shown
    assert names["frame"].to_dict("records") == [{"model": "granite", "outcome": "valid_call", "n": 1}]


def test_the_pytest_example_passes(upstream):
    Path("test_agent.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", f"--toolglass-upstream={upstream.url}"]
    assert "1 passed" in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
