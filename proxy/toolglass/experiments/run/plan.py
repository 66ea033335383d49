"""What `run` is to do: from its flags, and then from a plan file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from toolglass.analysis.stats.sampling import Budget
from toolglass.config.sections import problem_of
from toolglass.config.settings import read_toml
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.tasks.world import LARGEST_POOL, SMALLEST_POOL
from toolglass.util import defaults, parsing
from toolglass_adapters.wire.jsonio import JsonObject

PAPER = "paper"
PAPER_CHANNELS = ["native", "hint", "text"]
PAPER_SEEDS = {"aggregate": 8, "chain": 4}
_PARAMETERS = {
    "models": "model",
    "channels": "channel",
    "upstreams": "upstream",
    "tags": "tag",
    "core_tools": "core",
}
"""The plan's keys whose parameters have other names."""


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _split(value: Any) -> Any:
    return [part.strip() for one in _listed(value) for part in str(one).split(",")]


def _pool(value: Any) -> int | Literal["few"]:
    if value == "few" or (str(value).isdecimal() and SMALLEST_POOL <= int(value) <= LARGEST_POOL):
        return "few" if value == "few" else int(value)
    raise ValueError(f"a pool is `few`, or from {SMALLEST_POOL} to {LARGEST_POOL} tools")


def _share(value: Any) -> float:
    try:
        return parsing.share(value)
    except ToolglassError as error:
        raise ValueError(str(error).strip()) from None


Names = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]
Size = Annotated[Budget, PlainValidator(Budget.parse)]
Count = Annotated[int, Field(ge=1)]


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    suites: Names = []
    models: Annotated[Names, Field(min_length=1)]
    channels: Names = []
    upstreams: Names = []
    run: str | None = None
    answers: Path | None = None
    limit: Count | None = None
    tags: Annotated[list[Annotated[str, Field(pattern="^[^=]+=")]], BeforeValidator(_listed)] = []
    repeats: Annotated[Count, Field(le=10_000)] = defaults.REPEATS
    concurrency: Annotated[Count, Field(le=256)] = defaults.CONCURRENCY
    temperature: Annotated[float, Field(ge=0, le=100)] | None = None
    max_tokens: Count | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    stream: bool = False
    warning_prompt: bool = False
    core_tools: Annotated[list[str], BeforeValidator(_split)] = []
    edge_sample: Size = Budget.parse(defaults.EDGE_SAMPLE)
    screen: Size | None = None
    keep: Count = defaults.KEEP
    tasks: Annotated[Count, Field(le=100_000)] = defaults.TASKS
    task_seed: Annotated[int, Field(ge=0)] | None = None
    max_turns: Annotated[Count, Field(le=1000)] = defaults.MAX_TURNS
    hops: Annotated[list[Annotated[int, Field(ge=1, le=5)]], BeforeValidator(_split), Field(min_length=1)] = [
        int(one) for one in _split(defaults.HOPS)
    ]
    pools: Annotated[
        list[Annotated[int | Literal["few"], PlainValidator(_pool)]],
        BeforeValidator(_split),
        Field(min_length=1),
    ] = [_pool(one) for one in _split(defaults.POOLS)]
    tools: Path | None = None
    mcp: str | None = None
    allow: Annotated[list[str], BeforeValidator(_split)] = []
    call_timeout: Annotated[float, Field(gt=0, le=86_400)] = defaults.CALL_TIMEOUT_S
    max_result_chars: Count = defaults.LONGEST_RESULT
    inject_errors: Annotated[float, PlainValidator(_share)] = 0

    @property
    def is_the_papers(self) -> bool:
        """A file of that name wins."""
        return PAPER in self.suites and not Path(PAPER).is_file()

    @property
    def shaping(self) -> JsonObject:
        """The fields, and what else changes every request."""
        return self.fields | ({"warning_prompt": True} if self.warning_prompt else {})

    @property
    def sends_of_each(self) -> int:
        """The paper's experiment repeats by further seeds, which have tasks of their own."""
        return 1 if self.is_the_papers else self.repeats

    @property
    def live_settings(self) -> JsonObject:
        """What shapes the episodes of tasks on a live server."""
        named = ("call_timeout", "max_result_chars", "inject_errors")
        return {name: getattr(self, name) for name in named} | {"allow": sorted(self.allow)}

    @property
    def fields(self) -> JsonObject:
        """What every request gets."""
        given: JsonObject = {"temperature": self.temperature, "max_tokens": self.max_tokens}
        given |= {"stream": True, "stream_options": {"include_usage": True}} if self.stream else {}
        return {key: value for key, value in given.items() if value is not None}


def _beside(path: Path, plan: Plan, given: JsonObject) -> Plan:
    """The plan, with its files found from its own folder."""
    changes: JsonObject = {}
    if "suites" not in given:
        changes["suites"] = [
            str(path.parent / one) if (path.parent / one).is_file() else one for one in plan.suites
        ]
    for key in ("answers", "tools"):
        if (file := getattr(plan, key)) and key not in given:
            changes[key] = path.parent / file
    return plan.model_copy(update=changes)


def _check(plan: Plan) -> None:
    if not (plan.suites or plan.tools or plan.mcp):
        raise ToolglassError("give ", Option("suites"), ", or a plan that has `suites`")
    if "edge_sample" in plan.model_fields_set and not plan.core_tools:
        raise ToolglassError(
            "an edge sample needs core tools: give ", Option("core"), ", or `core_tools` in the plan"
        )
    if plan.mcp is None and (unused := sorted(plan.model_fields_set & plan.live_settings.keys())):
        raise ToolglassError(
            Option(unused[0]), " is for tasks on a live server; give ", Option("mcp", "SERVER")
        )
    if plan.is_the_papers and len(set(plan.suites)) > 1:
        raise ToolglassError("`paper` is a whole experiment, so it runs by itself")


def load_plan(path: Path | None, **flags: Any) -> Plan:
    """The plan, with flags over the file. Flags that are None were not given."""
    given = {key: value for key, value in flags.items() if value is not None}
    try:
        plan = Plan.model_validate((read_toml(path, "plan") if path else {}) | given)
    except ValidationError as error:
        # A misspelt key also leaves a required one missing, and is the better thing to name.
        unknown = [one["loc"][0] for one in error.errors() if one["type"] == "extra_forbidden"]
        if unknown:
            raise ToolglassError(f"{path}: a plan has no key {unknown[0]!r}") from error
        (key, *_), message = problem_of(error)
        option = Option(_PARAMETERS.get(key, key))
        if error.errors()[0]["type"] == "missing":
            raise ToolglassError("give ", option, f", or a plan that has `{key}`") from error
        raise ToolglassError(option if key in given else f"{path}: {key}", f": {message}") from error
    _check(plan)
    plan = _beside(path, plan, given) if path else plan
    return (
        plan.model_copy(update={"channels": plan.channels or PAPER_CHANNELS}) if plan.is_the_papers else plan
    )
