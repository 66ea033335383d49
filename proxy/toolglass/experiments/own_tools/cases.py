"""Writes cases for a user's tools, with no model: a call of each, a value that is missing, and no call."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random

from toolglass.errors import ToolglassError
from toolglass.experiments.own_tools.values import drawn_arguments, fits, required_in
from toolglass.util import defaults
from toolglass.util.text import clip, count, full_stop
from toolglass.verdicts.schemas import first_flaw
from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.model.turn import Tool
from toolglass_adapters.wire.json_schema import inlined
from toolglass_adapters.wire.jsonio import JsonObject, as_object

SUITE = "generated"
_SYSTEM = (
    "Call a tool when the user asks for what it does, with exactly the values that they give. If a required "
    "value is missing, ask for it, and call no tool. If no tool is needed, answer in words."
)
_NAMED = ("Use the tool {}.", "Please run {}.", "Call {} now.")
_DESCRIBED = ("I need this done: {}", "Please do this for me: {}", "Here is the job: {}")
_NO_CALL = (
    "In your own words, what is {} for? Just tell me, and do not run it.",
    "I was going to ask you to use {}, but never mind. There is nothing to do.",
    "Thanks, {} gave me all I needed yesterday. That is all for now.",
    "Do not use {} or any other tool. Just say hello.",
)
_BARREN_ROUNDS = 20


def spelled(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _purpose(tool: Tool) -> str:
    first = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n", tool.description.strip(), maxsplit=1)[0]
    return " ".join(first.split())


def _with_values(wish: str, arguments: JsonObject) -> str:
    values = "; ".join(f"{name} is {spelled(value)}" for name, value in arguments.items())
    return f"{wish} The values: {values}." if values else wish


def _gold_call(tool: Tool, arguments: JsonObject) -> GoldCall:
    """A parameter that was not asked for may be sent with its default, and one that was may rest on it."""
    call, schema = (
        GoldCall(tool.name, {name: [value] for name, value in arguments.items()}),
        tool.schema or {},
    )
    for name, spec in as_object(inlined(schema).get("properties")).items():
        default = [spec["default"]] if "default" in as_object(spec) else []
        if name not in arguments:
            is_nullable = default in ([], [None]) and fits(schema, arguments | {name: None})
            if unasked := [None] if is_nullable else default:
                call.allowed[name] = unasked
                call.optional.append(name)
        elif default == [arguments[name]] and name not in required_in(schema):
            call.optional.append(name)
    return call


def _can_be_missing(spec: JsonObject) -> bool:
    """A model that filled in the only value, or the default, would not be guessing."""
    return not ({"const", "default"} & spec.keys() or len(spec.get("enum") or "..") == 1)


class _Writer:
    def __init__(self, specs: Sequence[JsonObject], seed: int) -> None:
        self._specs, self._rng = list(specs), Random(seed)
        self.tools = list(Gold([], self._specs).offered.values())
        self._purposes = Counter(map(_purpose, self.tools))

    def _case(self, tool: Tool, request: str, category: str, gold: Gold, **tags: str) -> Case:
        messages = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": request}]
        tags = {"category": category, "subject": tool.name, **tags}
        return Case(f"{clip(tool.name, 150)}-{category}", messages, gold, tags, suite=SUITE)

    def _wish(self, tool: Tool, turn: int) -> tuple[str, str]:
        """By its name or, in turns, by the start of its description, if that tells it from the others."""
        purpose = _purpose(tool)
        if turn % 2 and purpose and self._purposes[purpose] == 1:
            return self._rng.choice(_DESCRIBED).format(full_stop(purpose)), "described"
        return self._rng.choice(_NAMED).format(tool.name), "named"

    def arguments(self, tool: Tool, optional_share: float = 0) -> JsonObject | None:
        return drawn_arguments(tool.schema or {}, self._rng, optional_share)

    def call(self, tool: Tool, turn: int) -> Case | None:
        if (arguments := self.arguments(tool, 0.6 if turn else 0)) is None:
            return None
        (wish, wording), gold = self._wish(tool, turn), Gold([_gold_call(tool, arguments)], self._specs)
        return self._case(tool, _with_values(wish, arguments), "call", gold, wording=wording)

    def missing(self, tool: Tool) -> Case | None:
        schema, arguments = inlined(tool.schema or {}), self.arguments(tool) or {}
        properties = as_object(schema.get("properties"))
        names = [
            one
            for one in required_in(schema)
            if one in arguments and _can_be_missing(as_object(properties.get(one)))
        ]
        if not names:
            return None
        name = self._rng.choice(names)
        del arguments[name]
        request, gold = (
            _with_values(self._wish(tool, 0)[0], arguments),
            Gold([], self._specs, reply=f"What is the {name}?"),
        )
        return self._case(tool, request, "missing", gold, wording="named", missing=name)

    def no_call(self, tool: Tool) -> Case:
        request, gold = (
            self._rng.choice(_NO_CALL).format(tool.name),
            Gold([], self._specs, reply="All right."),
        )
        return self._case(tool, request, "no_call", gold, wording="named")

    def round(self, tools: Sequence[Tool], turn: int) -> Iterator[Case]:
        """Every tool's call comes first, so that even a short suite has each."""
        yield from filter(None, (self.call(tool, turn) for tool in tools))
        for place, tool in enumerate(tools):
            yield (self.missing(tool) if (turn + place) % 2 == 0 else None) or self.no_call(tool)


def _distinct(writer: _Writer, tools: Sequence[Tool]) -> Iterator[Case]:
    seen, numbers, turn, barren = set[str](), Counter[str](), 0, 0
    while barren < _BARREN_ROUNDS:
        barren += 1
        for case in writer.round(tools, turn):
            if (request := case.messages[-1]["content"]) not in seen:
                seen.add(request)
                numbers[case.id] += 1
                case.id, barren = f"{case.id}-{numbers[case.id]}", 0
                yield case
        turn += 1


def cases_for(
    specs: Sequence[JsonObject], number: int | None, seed: int, tell: Callable[[str], None]
) -> list[Case]:
    """So many cases, or by default a few for each tool. Each offers all the tools."""
    writer, usable = _Writer(specs, seed), []
    for tool in writer.tools:
        if writer.arguments(tool) is None:
            why = first_flaw(tool.schema or {}) or "no values were found that fit its schema"
            tell(f"{tool.name} has no cases, since {why}.")
        else:
            usable.append(tool)
    if not usable:
        raise ToolglassError("no case could be written for any of these tools")
    cases = list(islice(_distinct(writer, usable), number or defaults.CASES_PER_TOOL * len(usable)))
    if number and len(cases) < number:
        tell(f"These tools allow only {count(len(cases), 'different case')}.")
    return cases
