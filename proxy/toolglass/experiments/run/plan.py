"""What `run` is to do: from its flags, and then from a plan file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from toolglass.analysis.stats.sampling import Budget
from toolglass.config.sections import problem_of
from toolglass.config.settings import read_toml
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.tasks.world import LARGEST_POOL, SMALLEST_POOL
from toolglass.util import defaults
from toolglass_adapters.wire.jsonio import JsonObject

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


Names = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]
Size = Annotated[Budget, PlainValidator(Budget.parse)]
Count = Annotated[int, Field(ge=1)]


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    suites: Annotated[Names, Field(min_length=1)]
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
    if plan.answers and "answers" not in given:
        changes["answers"] = path.parent / plan.answers
    return plan.model_copy(update=changes)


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
    if "edge_sample" in plan.model_fields_set and not plan.core_tools:
        raise ToolglassError(
            "an edge sample needs core tools: give ", Option("core"), ", or `core_tools` in the plan"
        )
    return _beside(path, plan, given) if path else plan
