"""What `run` is to do: from its flags, and then from a plan file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from toolglass.analysis.stats.sampling import Budget
from toolglass.config.settings import problem_of, read_toml
from toolglass.errors import ToolglassError
from toolglass.experiments.tasks.world import LARGEST_POOL, SMALLEST_POOL
from toolglass_adapters.wire.jsonio import JsonObject

_FLAGS = {"suites": "SUITE", "models": "--model", "channels": "--channel", "upstreams": "--upstream"}
_FLAGS |= {"tags": "--tag", "core_tools": "--core"}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _split(value: Any) -> Any:
    return [part.strip() for one in _listed(value) for part in str(one).split(",")]


def _pool(value: Any) -> int | str:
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
    repeats: Annotated[Count, Field(le=10_000)] = 1
    concurrency: Annotated[Count, Field(le=256)] = 4
    temperature: Annotated[float, Field(ge=0, le=100)] | None = None
    max_tokens: Count | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    stream: bool = False
    core_tools: Annotated[list[str], BeforeValidator(_split)] = []
    edge_sample: Size = Budget(25, percent=True)
    screen: Size | None = None
    keep: Count = 2
    tasks: Annotated[Count, Field(le=100_000)] = 40
    task_seed: Annotated[int, Field(ge=0)] | None = None
    max_turns: Annotated[Count, Field(le=1000)] = 10
    hops: Annotated[list[Annotated[int, Field(ge=1, le=5)]], BeforeValidator(_split), Field(min_length=1)] = [
        1,
        2,
        3,
        4,
        5,
    ]
    pools: Annotated[
        list[Annotated[int | Literal["few"], PlainValidator(_pool)]],
        BeforeValidator(_split),
        Field(min_length=1),
    ] = ["few", 20]

    @property
    def fields(self) -> JsonObject:
        """What every request gets."""
        given: JsonObject = {"temperature": self.temperature, "max_tokens": self.max_tokens}
        given |= {"stream": True, "stream_options": {"include_usage": True}} if self.stream else {}
        return {key: value for key, value in given.items() if value is not None}


def _beside(path: Path, plan: Plan, given: JsonObject) -> Plan:
    """A plan's files are found from the plan's own folder."""
    changes: JsonObject = {}
    if "suites" not in given:
        changes["suites"] = [
            str(path.parent / one) if (path.parent / one).is_file() else one for one in plan.suites
        ]
    if plan.answers and "answers" not in given:
        changes["answers"] = path.parent / plan.answers
    return plan.model_copy(update=changes)


def load_plan(path: Path | None, **flags: Any) -> Plan:
    """Flags that are None were not given."""
    given = {key: value for key, value in flags.items() if value is not None}
    try:
        plan = Plan.model_validate((read_toml(path, "plan") if path else {}) | given)
    except ValidationError as error:
        # A misspelt key also leaves a required one missing, and is the better thing to name.
        unknown = [one["loc"][0] for one in error.errors() if one["type"] == "extra_forbidden"]
        if unknown:
            raise ToolglassError(f"{path}: a plan has no key {unknown[0]!r}") from error
        (key, *_), message = problem_of(error)
        flag = _FLAGS.get(key, "--" + key.replace("_", "-"))
        if error.errors()[0]["type"] == "missing":
            raise ToolglassError(f"give {flag}, or a plan that has `{key}`") from error
        raise ToolglassError(f"{flag if key in given else f'{path}: {key}'}: {message}") from error
    if "edge_sample" in plan.model_fields_set and not plan.core_tools:
        raise ToolglassError("an edge sample needs core tools: give --core, or `core_tools` in the plan")
    return _beside(path, plan, given) if path else plan
