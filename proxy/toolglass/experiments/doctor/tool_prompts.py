"""Which parts of a user's tool reach the prompt, and whether `auto` puts back those that do not."""

from collections.abc import Iterator
from typing import NamedTuple

from toolglass.channels.converting import as_chat
from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.session import CHAT_PATH
from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.results import ToolAccount, ToolFault
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.upstream.preparing import Preparer
from toolglass.verdicts.prompt_losses import losses
from toolglass.verdicts.prompt_parts import ToolPart, tool_parts
from toolglass.witness.leaving_out import changed
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.wire.jsonio import JsonObject

_MOST_RENDERS = 200
_NOT_FOR_THE_MODEL = ("title", "$schema", "$id", "$comment", "$anchor")
_AUTO = "Use the channel `auto`, or say it in the tool's description."
_BY_HAND = "Say it in the tool's description, or use another stack or chat template."


class _Reach(NamedTuple):
    shown: list[ToolPart]
    lost: list[ToolPart]
    """What a lost part holds is in neither list."""
    missed: list[ToolPart]
    """Those of `lost` that a search of the prompt misses too, as `auto` does it."""


def parts_in(body: JsonObject, name: str) -> list[ToolPart]:
    """Those of one tool, but for the tool itself."""
    return tool_parts(CHAT.read_request(body), every_keyword=True)[name][1:]


def place_of(part: ToolPart) -> JsonObject:
    return {"keyword": part.keyword, "parameter": part.place or None}


def named(part: ToolPart) -> str:
    if part.keyword in ("description", "parameter") or not part.place:
        return part.label
    return f"{part.keyword} of {part.place}"


def _is_held(part: ToolPart, lost: list[ToolPart]) -> bool:
    return any(one.holds(part) for one in lost)


async def _by_rendering(setup: SetupUnderTest, body: JsonObject, name: str, prompt: str) -> _Reach:
    """A search cannot tell every keyword from the template's own words, so each is also changed alone."""
    missed = losses(CHAT.read_request(body), prompt).of_tools
    reach = _Reach([], [one for one in missed if one.keyword == "tool"], missed)
    for part in parts_in(body, name)[:_MOST_RENDERS]:
        if _is_held(part, reach.lost):
            continue
        other = None if part in missed else await setup.stack.render(CHAT_PATH, changed(body, [part]))
        (reach.lost if part in missed or (other and other.text == prompt) else reach.shown).append(part)
    return reach


async def _by_counting(setup: SetupUnderTest, body: JsonObject, name: str) -> _Reach | None:
    """A request for each keyword, wherever it stands. One that is lost in only some places is not found."""

    async def tokens(tools: object) -> int | None:
        return await setup.tokens(probes.NO_CALL, tools=tools)

    usual, without = await tokens(body["tools"]), await tokens(None)
    if not usual or not without or usual <= without:
        return None
    reach, parts = _Reach([], [], []), parts_in(body, name)
    for keyword in dict.fromkeys(part.keyword for part in parts):
        alike = [part for part in parts if part.keyword == keyword and not _is_held(part, reach.lost)]
        if alike and (other := await tokens(changed(body, alike)["tools"])):
            (reach.lost if other == usual else reach.shown).extend(alike)
    return reach


async def _put_back(setup: SetupUnderTest, body: JsonObject, reach: _Reach) -> list[ToolPart]:
    """Those that are in the prompt once `auto` has prepared the request."""
    incoming = Incoming.of(CHAT, body, CHAT_PATH)
    destination = (await Preparer(setup.stack, incoming, max_context=0).prepared()).destination
    if not destination.repairs or not (
        prompt := await setup.stack.render(CHAT_PATH, as_chat(incoming, destination).parsed)
    ):
        return []
    left = losses(incoming.request, prompt.text).of_tools
    return [part for part in reach.missed if not any(part == one or part.holds(one) for one in left)]


def _says_something(part: ToolPart) -> bool:
    """Arguments are always an object, so the type of the whole says nothing either."""
    is_empty = (part.keyword == "required" and not part.value) or part.path == ("type",)
    return part.keyword not in _NOT_FOR_THE_MODEL and not part.keyword.startswith("x-") and not is_empty


def _faults(lost: list[ToolPart], put_back: list[ToolPart]) -> Iterator[ToolFault]:
    for part in filter(_says_something, lost):
        is_whole, is_repaired = part.keyword == "tool", part in put_back
        code = FlagName.TOOLS_DROPPED if is_whole else FlagName.SCHEMA_STRIPPED
        evidence = f"the prompt lacks {'the whole tool' if is_whole else named(part)}"
        fix = _AUTO if is_repaired else _BY_HAND
        yield ToolFault(code, part.tool, part.keyword, part.place or None, evidence, fix, is_repaired)


async def check_prompt(setup: SetupUnderTest, spec: JsonObject, account: ToolAccount) -> None:
    """The tool is offered alone, so that no other tool's words can pass for its own."""
    body, reach = setup.body(probes.NO_CALL, tools=[spec]), None
    if prompt := await setup.stack.render(CHAT_PATH, body):
        reach = await _by_rendering(setup, body, account.name, prompt.text)
        if len(parts_in(body, account.name)) > _MOST_RENDERS:
            account.unchecked.append(f"its keywords after the first {_MOST_RENDERS}")
    elif reach := await _by_counting(setup, body, account.name):
        account.unchecked.append("a keyword that is lost in only some places, as the stack shows no prompt")
    else:
        account.unchecked.append("its keywords, as the stack gives neither its prompt nor token counts")
        return
    account.shown, account.lost = list(map(place_of, reach.shown)), list(map(place_of, reach.lost))
    account.faults += _faults(reach.lost, await _put_back(setup, body, reach) if reach.missed else [])
