"""Makes a request as small as it can be while the same fault recurs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from toolglass.channels.incoming import Incoming
from toolglass.experiments.repro.vocabulary import ASKING
from toolglass.experiments.variants.fewest import fewest
from toolglass.experiments.variants.parts import NAME_HOLDERS, STRUCTURE, history_key, schemas_in
from toolglass.verdicts.history_faults import refusable_parts
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.json_paths import Path, children, replaced, value_at, walk, without
from toolglass_adapters.wire.jsonio import JsonObject, as_object, dumps, load_object

_SHORT_TEXT, _TEXT_PIECES = 100, 8
_SHORT_VALUE, _MOST_CALLS = 40, 3
_NEVER_EMPTY = ("messages", "input", "content", "tool_calls", "enum", "anyOf", "oneOf", "allOf", "type")


def _flaws(request: Incoming) -> set[str]:
    """What a server could refuse it for. With a new one, a smaller request would show another fault."""
    asked = request.request
    found = set(refusable_parts(asked, steps_backwards(asked.messages)))
    found |= {"no user"} if all(one.role != "user" for one in asked.messages) else set()
    found |= {"no tools"} if not asked.tools else set()
    found |= {"no such tool"} if asked.chosen_tool not in (None, *asked.tools) else set()
    return found | ({"a prefill"} if asked.messages and asked.messages[-1].role == "assistant" else set())


def _requiring_only_what_it_has(body: JsonObject) -> JsonObject:
    for _, start, schema in list(schemas_in(body)):
        for path, value in walk(schema, start):
            required, named = as_object(value).get("required"), as_object(value).get("properties")
            if isinstance(required, list) and isinstance(named, dict) and path[-1] not in NAME_HOLDERS:
                body = replaced(body, (*path, "required"), [name for name in required if str(name) in named])
    return body


def _short(value: Any) -> Any:
    """Both ends of a text stay, since parsers trim them."""
    if isinstance(value, str) and len(value) > _SHORT_VALUE:
        return value[: _SHORT_VALUE // 2] + value[-_SHORT_VALUE // 2 :]
    if isinstance(value, dict):
        return {key: _short(one) for key, one in value.items()}
    return list(map(_short, value[:2])) if isinstance(value, list) else value


def asking_for(body: JsonObject, calls: Sequence[Call], *, is_short: bool) -> JsonObject:
    """The request with a prompt of Toolglass's own, which asks for the calls that the model wrote."""
    given = (
        (call.name, _short(call.arguments) if is_short else call.arguments) for call in calls[:_MOST_CALLS]
    )
    text = "\n".join(ASKING.format(name=name, arguments=dumps(values).decode()) for name, values in given)
    bare: JsonObject = without(body, [("system",), ("instructions",)])
    return bare | {history_key(body): [{"role": "user", "content": text}]}


class Shrinker:
    """`request` is always the smallest that has shown the fault, so it can be stopped at any time."""

    def __init__(
        self, request: Incoming, recurs: Callable[[Incoming], Awaitable[bool]], *, needs_tools: bool
    ) -> None:
        self.request, self._recurs = request, recurs
        self.larger: list[Incoming] = []
        """Those that showed it before, the largest first."""
        self._known_flaws = _flaws(request) | (set() if needs_tools else {"no tools"})

    async def takes(self, body: JsonObject) -> bool:
        candidate = self.request.with_body(body)
        if _flaws(candidate) <= self._known_flaws and await self._recurs(candidate):
            self.larger.append(self.request)
            self.request = candidate
            return True
        return False

    def _at(self, path: Path) -> Any:
        return value_at(self.request.parsed, path)[1]

    async def _drop_children(self, path: Path) -> None:
        body, value = self.request.parsed, self._at(path)
        holds_names = bool(path) and path[-1] in (*NAME_HOLDERS, "arguments")
        needed = () if holds_names else (*STRUCTURE, "temperature", "options", "properties")
        optional = [step for step, _ in children(value) if step not in needed]

        async def is_enough(kept: list[Any]) -> bool:
            if isinstance(value, list) and not kept and path[-1] in _NEVER_EMPTY:
                return False
            smaller = without(body, [(*path, step) for step in optional if step not in kept])
            return await self.takes(
                _requiring_only_what_it_has(smaller) if path[-1:] == ("properties",) else smaller
            )

        await fewest(optional, is_enough, in_runs=path == (history_key(body),))

    async def _shorten(self, path: Path) -> None:
        """Each round leaves out pieces of the text, until a round gains little."""

        async def is_enough(kept: list[str]) -> bool:
            return await self.takes(replaced(self.request.parsed, path, "".join(kept) or "text"))

        while len(text := self._at(path)) > _SHORT_TEXT:
            size = -(-len(text) // _TEXT_PIECES)
            pieces = [text[start : start + size] for start in range(0, len(text), size)]
            if len(await fewest(pieces, is_enough)) > _TEXT_PIECES // 2:
                return

    async def _shrink(self, path: Path) -> None:
        value = self._at(path)
        if path[-1:] == ("arguments",) and isinstance(value, str) and (inner := load_object(value)):
            for smaller in (JsonObject(), _short(inner)):
                if smaller != inner and await self.takes(
                    replaced(self.request.parsed, path, dumps(smaller).decode())
                ):
                    return
        elif isinstance(value, str) and path != ("model",):
            await self._shorten(path)
        elif isinstance(value, dict | list):
            await self._drop_children(path)
            for step, _ in sorted(children(self._at(path)), key=lambda pair: -len(dumps(pair[1]))):
                await self._shrink((*path, step))

    async def run(self) -> None:
        """What one part needed may be needless once that is gone, so it goes round until nothing changes."""
        before = None
        while before != self.request.body:
            before = self.request.body
            await self._shrink(())
