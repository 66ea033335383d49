"""Toolglass: a transparent recording proxy for LLM tool calls.

    with toolglass.serve("http://127.0.0.1:11434", db="t.db") as proxy:
        my_agent(base_url=proxy.base_url)
    toolglass.open("t.db").report(by=["model"]).findings

`__all__` is the whole public surface, and every other module is private. Each name is imported when it is
first used, so that importing this costs nothing. docs/reference/python.md describes them.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolglass.analysis.compare.comparison import Comparison
    from toolglass.analysis.detail.exchange import ExchangeDetail
    from toolglass.analysis.reports.findings import Finding
    from toolglass.analysis.reports.incidents import Incident
    from toolglass.analysis.reports.rates import Rate
    from toolglass.analysis.reports.report import Group, Report
    from toolglass.analysis.reports.summary import Summary
    from toolglass.api.bad_lines import BadLine
    from toolglass.api.check import CheckResult
    from toolglass.api.demo import demo
    from toolglass.api.doctor import DoctorReport, DoctorResult, doctor
    from toolglass.api.explain import Explanation
    from toolglass.api.export import ExportResult
    from toolglass.api.importing import ImportResult, import_files
    from toolglass.api.judging import classify
    from toolglass.api.label import LabelResult
    from toolglass.api.maintenance import CopyResult, ReclassifyResult, UpgradeResult, upgrade
    from toolglass.api.plugins import plugins
    from toolglass.api.pollute import PolluteResult, pollute
    from toolglass.api.reading import QueryResult
    from toolglass.api.replay import ReplayResult
    from toolglass.api.repro import Repro
    from toolglass.api.run import RunResult, run
    from toolglass.api.store import Store, open  # noqa: A004
    from toolglass.config.plugins import Plugin
    from toolglass.errors import (
        DatabaseUnreachableError,
        IncompleteError,
        Interrupted,
        MissingExtraError,
        NotBetterError,
        NotFoundError,
        PluginError,
        ToolglassError,
    )
    from toolglass.service.proxy import Proxy, serve
    from toolglass.service.wrapping import WrapResult, wrap
    from toolglass.store.write.retention import Pruned
    from toolglass.training.data.operations import SplitPart, SplitResult, generate, split
    from toolglass.training.operation import TrainResult, train
    from toolglass.training.scoring import TrainScore
    from toolglass.util.monitor import Monitor
    from toolglass.util.version import __version__ as __version__
    from toolglass.verdicts.facts import Facts
    from toolglass.verdicts.records import UNCHECKED, Flag, Unchecked
    from toolglass.verdicts.verdict import Verdict
    from toolglass_adapters.dialects.base import Dialect
    from toolglass_adapters.dialects.forms import json_form, text_form
    from toolglass_adapters.harnesses.base import Harness, SideRequest
    from toolglass_adapters.harnesses.pointing import Launch, Pointing
    from toolglass_adapters.model.codes import Blame, Outcome
    from toolglass_adapters.model.turn import Reply
    from toolglass_adapters.stacks.base import Parser, Sign, Signature, Stack, VersionEndpoint, VersionRange
    from toolglass_adapters.stacks.revealing import Prompt, Question, Tap

__all__ = [
    "UNCHECKED",
    "BadLine",
    "Blame",
    "CheckResult",
    "Comparison",
    "CopyResult",
    "DatabaseUnreachableError",
    "Dialect",
    "DoctorReport",
    "DoctorResult",
    "ExchangeDetail",
    "Explanation",
    "ExportResult",
    "Facts",
    "Finding",
    "Flag",
    "Group",
    "Harness",
    "ImportResult",
    "Incident",
    "IncompleteError",
    "Interrupted",
    "LabelResult",
    "Launch",
    "MissingExtraError",
    "Monitor",
    "NotBetterError",
    "NotFoundError",
    "Outcome",
    "Parser",
    "Plugin",
    "PluginError",
    "Pointing",
    "PolluteResult",
    "Prompt",
    "Proxy",
    "Pruned",
    "QueryResult",
    "Question",
    "Rate",
    "ReclassifyResult",
    "ReplayResult",
    "Reply",
    "Report",
    "Repro",
    "RunResult",
    "SideRequest",
    "Sign",
    "Signature",
    "SplitPart",
    "SplitResult",
    "Stack",
    "Store",
    "Summary",
    "Tap",
    "ToolglassError",
    "TrainResult",
    "TrainScore",
    "Unchecked",
    "UpgradeResult",
    "Verdict",
    "VersionEndpoint",
    "VersionRange",
    "WrapResult",
    "classify",
    "demo",
    "doctor",
    "generate",
    "import_files",
    "json_form",
    "open",
    "plugins",
    "pollute",
    "run",
    "serve",
    "split",
    "text_form",
    "train",
    "upgrade",
    "wrap",
]

_NAMES_BY_MODULE = {
    "toolglass.analysis.compare.comparison": ["Comparison"],
    "toolglass.analysis.detail.exchange": ["ExchangeDetail"],
    "toolglass.analysis.reports.incidents": ["Incident"],
    "toolglass.analysis.reports.findings": ["Finding"],
    "toolglass.analysis.reports.summary": ["Summary"],
    "toolglass.analysis.reports.rates": ["Rate"],
    "toolglass.analysis.reports.report": ["Report", "Group"],
    "toolglass.api.bad_lines": ["BadLine"],
    "toolglass.api.check": ["CheckResult"],
    "toolglass.api.demo": ["demo"],
    "toolglass.api.doctor": ["doctor", "DoctorReport", "DoctorResult"],
    "toolglass.api.explain": ["Explanation"],
    "toolglass.api.export": ["ExportResult"],
    "toolglass.api.importing": ["import_files", "ImportResult"],
    "toolglass.api.judging": ["classify"],
    "toolglass.api.label": ["LabelResult"],
    "toolglass.api.maintenance": ["upgrade", "UpgradeResult", "ReclassifyResult", "CopyResult"],
    "toolglass.api.plugins": ["plugins"],
    "toolglass.api.pollute": ["pollute", "PolluteResult"],
    "toolglass.api.reading": ["QueryResult"],
    "toolglass.api.replay": ["ReplayResult"],
    "toolglass.api.repro": ["Repro"],
    "toolglass.api.run": ["run", "RunResult"],
    "toolglass.api.store": ["open", "Store"],
    "toolglass.config.plugins": ["Plugin"],
    "toolglass.errors": [
        "ToolglassError",
        "NotFoundError",
        "DatabaseUnreachableError",
        "MissingExtraError",
        "PluginError",
        "IncompleteError",
        "NotBetterError",
        "Interrupted",
    ],
    "toolglass.service.proxy": ["serve", "Proxy"],
    "toolglass.service.wrapping": ["wrap", "WrapResult"],
    "toolglass.store.write.retention": ["Pruned"],
    "toolglass.training.data.operations": ["generate", "split", "SplitResult", "SplitPart"],
    "toolglass.training.operation": ["train", "TrainResult"],
    "toolglass.training.scoring": ["TrainScore"],
    "toolglass.util.monitor": ["Monitor"],
    "toolglass.verdicts.facts": ["Facts"],
    "toolglass.verdicts.records": ["Flag", "UNCHECKED", "Unchecked"],
    "toolglass.verdicts.verdict": ["Verdict"],
    "toolglass_adapters.dialects.base": ["Dialect"],
    "toolglass_adapters.dialects.forms": ["json_form", "text_form"],
    "toolglass_adapters.harnesses.base": ["Harness", "SideRequest"],
    "toolglass_adapters.harnesses.pointing": ["Launch", "Pointing"],
    "toolglass_adapters.model.codes": ["Outcome", "Blame"],
    "toolglass_adapters.model.turn": ["Reply"],
    "toolglass_adapters.stacks.base": [
        "Stack",
        "Signature",
        "Parser",
        "Sign",
        "VersionRange",
        "VersionEndpoint",
    ],
    "toolglass_adapters.stacks.revealing": ["Tap", "Question", "Prompt"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_MODULES["__version__"] = "toolglass.util.version"

logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_MODULES[name]), name)
        return value


def __dir__() -> list[str]:
    return list(__all__)
