"""What `doctor` checks, and the form of its results."""

from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias

from toolglass_adapters.model.codes import Blame
from toolglass_adapters.wire.jsonio import JsonObject

CheckStatus: TypeAlias = Literal["passed", "failed", "unchecked"]

CHECKS = {
    "accepted": "Tools are accepted",
    "prompt": "Tools reach the prompt",
    "parser": "A parser reads the calls",
    "model": "The model calls tools",
    "schema": "Schema keywords survive",
    "history": "Calls and results reach the prompt",
    "tool_choice": "tool_choice is honoured",
    "parallel": "parallel_tool_calls is honoured",
    "streaming": "Streamed and whole replies agree",
    "cut_off": "A cut-off call is reported",
    "overflow": "A full context is reported",
    "values": "Values arrive unchanged",
}
"""The first four are in the order of Tang and Zheng (arXiv 2609.26693). Each needs the one before."""


@dataclass(frozen=True, slots=True)
class DoctorCheck:
    status: CheckStatus
    evidence: str
    code: str | None = None
    """For a failure: the outcome or flag."""
    fix: str | None = None
    blame: Blame | None = None
    example_id: str | None = None


def passed(evidence: str) -> DoctorCheck:
    return DoctorCheck("passed", evidence)


def unchecked(why: str) -> DoctorCheck:
    return DoctorCheck("unchecked", why)


@dataclass(frozen=True, slots=True)
class ToolFault:
    """What a stack does to one of the user's tools, or to the whole list."""

    code: str
    tool: str | None
    keyword: str | None
    """Of the schema, or `parameter` for a whole one."""
    parameter: str | None
    evidence: str
    fix: str
    auto_repairs: bool | None
    """None if that was not found out."""
    blame: Blame = Blame.STACK
    example_id: str | None = None


@dataclass(slots=True)
class ToolAccount:
    """What becomes of one of the user's tools."""

    name: str
    tokens: int
    """What it adds to a prompt."""
    is_estimate: bool = True
    accepted: bool | None = None
    shown: list[JsonObject] = field(default_factory=list)
    """Each `keyword` that reaches the prompt, with its `parameter`."""
    lost: list[JsonObject] = field(default_factory=list)
    values: dict[str, CheckStatus] = field(default_factory=dict)
    """By JSON's types, whether such a value came back unchanged."""
    unchecked: list[str] = field(default_factory=list)
    faults: list[ToolFault] = field(default_factory=list)


@dataclass(slots=True)
class ToolList:
    """What becomes of all of them together."""

    tokens: int
    """Those of a prompt with the tools and one short request."""
    is_estimate: bool = True
    fits: bool | None = None
    faults: list[ToolFault] = field(default_factory=list)


@dataclass(slots=True)
class DoctorResult:
    """The checks of one model on one upstream."""

    upstream: str
    model: str
    stack: str | None = None
    stack_version: str | None = None
    context_size: int | None = None
    checks: dict[str, DoctorCheck] = field(default_factory=dict)
    works: bool | None = None
    """Whether a harness gets valid calls on the native channel. None if that was not found out."""
    channel: str | None = None
    """The least intervention on which it does."""
    delivered: dict[str, str] = field(default_factory=dict)
    """For each channel that was tried, on how many prompts."""
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    tools: list[ToolAccount] = field(default_factory=list)
    """The user's own, if any were given."""
    tool_list: ToolList | None = None

    @property
    def tool_faults(self) -> list[ToolFault]:
        of_the_list = self.tool_list.faults if self.tool_list else []
        return [*of_the_list, *(fault for tool in self.tools for fault in tool.faults)]

    def with_status(self, status: CheckStatus) -> dict[str, DoctorCheck]:
        return {name: check for name, check in self.checks.items() if check.status == status}

    @property
    def findings(self) -> list[JsonObject]:
        where = {key: getattr(self, key) for key in ("upstream", "model", "stack", "stack_version")}
        keys = ("code", "evidence", "fix", "blame", "example_id")
        return [
            {**{key: getattr(check, key) for key in keys}, "check": name, **where}
            for name, check in self.with_status("failed").items()
        ] + [{**asdict(fault), "check": "tools", **where} for fault in self.tool_faults]

    def as_json(self) -> JsonObject:
        return asdict(self) | {
            "checks": [{"check": name, **asdict(one)} for name, one in self.checks.items()]
        }
