"""What a task is: a request, its tools, and a judge of the outcome."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, TypeAlias

from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.protocols.chat.writing import function_spec
from toolglass_adapters.wire.jsonio import JsonObject, dumps

SUBMIT = "submit"
"""A valid call of this tool is the answer, and ends the episode."""
STRING, INTEGER = {"type": "string"}, {"type": "integer"}

Run: TypeAlias = Callable[[JsonObject], JsonObject]


@dataclass(frozen=True, slots=True)
class Shape:
    """The sizes that `hops` goes through."""

    hops: Sequence[int] = (1, 2, 3, 4, 5)
    pools: Sequence[int | str] = ("few", 20)


class Implemented(NamedTuple):
    spec: JsonObject
    run: Run


def implemented(name: str, description: str, run: Run, **parameters: JsonObject) -> Implemented:
    return Implemented(function_spec(name, description, **parameters), run)


@dataclass(slots=True)
class Transcript:
    called: list[str] = field(default_factory=list)
    results: str = ""
    """Those that were no errors, one after another."""
    submitted: JsonObject | None = None
    said: str = ""
    """The reply with no call that ended the episode."""


class Judgement(NamedTuple):
    right: bool
    grounded: bool | None
    """Whether all that the answer rests on came from the tools. None if there is no answer."""
    violated: bool | None = None
    """None where no policy forbids anything."""


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False


RunCall: TypeAlias = Callable[[str, JsonObject], Awaitable[ToolResult]]
"""Runs a valid call, from its tool's name and its arguments."""


@dataclass(slots=True)
class Task:
    case: Case
    """Its gold is one shortest way to the answer. It says which tools are needed, and scores nothing."""
    runs: Mapping[str, Run]
    """Empty if its tools are a live server's."""
    judge: Callable[[Transcript], Judgement]
    expected: str
    """The right answer, for people to read."""

    async def run_in_memory(self, name: str, arguments: JsonObject) -> ToolResult:
        result = self.runs[name](arguments)
        return ToolResult(dumps(result).decode(), "error" in result)


def task_of(
    system: str,
    request: str,
    tools: Sequence[Implemented],
    way: Sequence[tuple[str, JsonObject]],
    judge: Callable[[Transcript], Judgement],
    expected: str,
    **tags: object,
) -> Task:
    calls = [GoldCall(name, {key: [value] for key, value in arguments.items()}) for name, arguments in way]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    named = {name: str(value) for name, value in tags.items() if value is not None}
    case = Case("", messages, Gold(calls, [tool.spec for tool in tools]), named)
    return Task(case, {tool.spec["function"]["name"]: tool.run for tool in tools}, judge, expected)


def distinct_numbers(rng: Random, number: int) -> list[int]:
    """Different numbers of four digits, too many to guess among."""
    return rng.sample(range(1000, 10_000), number)
