"""The public names are a promise: one may be added here, and never removed."""

import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import toolglass

PUBLIC = """
    serve open classify run doctor demo import_files pollute upgrade plugins
    Proxy Store Monitor Verdict Outcome Blame Report Group Finding Rate Comparison ExchangeDetail QueryResult
    Incident
    BadLine CheckResult CopyResult DoctorReport DoctorResult Explanation ExportResult ImportResult LabelResult
    PolluteResult Pruned ReclassifyResult ReplayResult Repro RunResult UpgradeResult
    ToolglassError NotFoundError DatabaseUnreachableError MissingExtraError PluginError IncompleteError
    Interrupted NotBetterError
    Plugin Dialect json_form text_form Stack Signature Parser VersionRange VersionEndpoint Flag Facts Reply
    UNCHECKED Unchecked wrap WrapResult Harness SideRequest Launch Pointing Summary
    generate split SplitResult SplitPart train TrainResult TrainScore
    Tap Question Prompt Sign
""".split()  # noqa: SIM905
METHODS = (
    "report show sql sql_cursor tail compare check export label explain repro replay reclassify rescore "
    "prune copy"
)
REFERENCE = (Path(__file__).parents[2] / "docs/reference/python.md").read_text()


def test_all_is_pinned():
    assert sorted(toolglass.__all__) == sorted(PUBLIC) == dir(toolglass)
    assert [
        name for name, value in vars(toolglass.Store).items() if inspect.isfunction(value)
    ] == METHODS.split()


@pytest.mark.parametrize("name", [*PUBLIC, *METHODS.split()])
def test_each_name_exists_and_is_documented(name):
    assert getattr(toolglass if name in PUBLIC else toolglass.Store, name).__doc__
    assert re.search(rf"`(?:toolglass\.)?{name}\b", REFERENCE)


def test_no_module_shares_a_public_name():
    assert {module.name for module in pkgutil.iter_modules(toolglass.__path__)}.isdisjoint(toolglass.__all__)


def test_importing_it_or_its_pytest_plug_in_loads_nothing_else():
    code = "import sys, toolglass.pytest_plugin; print(*sorted(m for m in sys.modules if 'toolglass' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("toolglass")] == [
        "toolglass",
        "toolglass.pytest_plugin",
    ]
