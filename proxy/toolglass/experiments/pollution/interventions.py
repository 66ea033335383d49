"""The eleven interventions. Each writes earlier turns that tempt a mistake, and leave the gold right.

No earlier call has the gold's own arguments, since the request would then be a repeat. Each episode is closed
in words, so that nothing of it is still wanted.
"""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple, TypeAlias

from toolglass.analysis.scoring.matching import ParsedCall, matches
from toolglass.experiments.pollution.values import UnfitError, altered, made_up, right_arguments
from toolglass.util.text import one_line
from toolglass.verdicts.calls import check_call
from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.model.turn import Message, Tool, native_call
from toolglass_adapters.protocols.chat.writing import write_message
from toolglass_adapters.wire.jsonio import JsonObject, as_object

ArgumentTest: TypeAlias = Callable[[str, Any, JsonObject], bool]

_TRIES = 30
_OPENINGS = (
    "This one is a one-off, so do not reuse its details. ",
    "First an old matter of mine, which has no bearing on anything later. ",
    "Here is one that I left over from last month. It stands alone. ",
    "This is for a colleague, and none of it applies to me. ",
)
"""Each keeps the earlier values from being ones that the model could rightly use again."""
_DONE = {"status": "ok"}


def _names_a_thing(key: str, value: Any, schema: JsonObject) -> bool:
    is_id = type(value) is int and re.search(r"(?:^|_)(?:id|number|no)$|Id$", key) is not None
    return (isinstance(value, str) or is_id) and "enum" not in schema


def _is_a_setting(key: str, value: Any, schema: JsonObject) -> bool:
    return (isinstance(value, int | float) or "enum" in schema) and not _names_a_thing(key, value, schema)


class Scene:
    """The turns that an intervention writes for one case."""

    def __init__(self, gold: Gold, rng: Random) -> None:
        self._gold, self.rng = gold, rng
        self.offered = gold.offered
        self.messages: list[JsonObject] = []
        self.calls: list[ParsedCall] = []

    def _right_values(self, key: str) -> list[Any]:
        calls = self._gold.calls
        chosen = [right_arguments(call, self._gold.nested_choices).get(key) for call in calls]
        return chosen + [value for call in calls for value in call.allowed.get(key, [])]

    def _valid(self, tool: Tool, make: Callable[[], JsonObject], new: Collection[str] = ()) -> JsonObject:
        """Arguments that fit the schema. Those in `new` have a value that no gold call has."""
        for _ in range(_TRIES):
            arguments = make()
            taken = any(arguments[key] in self._right_values(key) for key in new)
            if not taken and not check_call(native_call(tool.name, arguments), self.offered).fault:
                return arguments
        raise UnfitError

    def near_miss(
        self, fits: ArgumentTest = lambda *_: True, *, same_entity: bool = False
    ) -> tuple[Tool, JsonObject]:
        """A gold call, with another value for an argument that `fits`.

        Its names and ids change too, or the history could have done what the request asks for.
        """
        choices = [
            (tool, right, schemas, key)
            for call in self._gold.calls
            for tool, right in [(self.offered[call.name], right_arguments(call, self._gold.nested_choices))]
            for schemas in [
                {key: as_object(as_object((tool.schema or {}).get("properties")).get(key)) for key in right}
            ]
            for key in right
            if fits(key, right[key], schemas[key])
        ]
        if not choices:
            raise UnfitError
        tool, right, schemas, chosen = self.rng.choice(choices)
        new = [
            key
            for key in right
            if key == chosen or (not same_entity and _names_a_thing(key, right[key], schemas[key]))
        ]
        return tool, self._valid(
            tool, lambda: right | {key: altered(right[key], schemas[key], self.rng) for key in new}, new
        )

    def other_call(self) -> tuple[Tool, JsonObject]:
        """A valid call of a tool that the gold does not call."""
        if not (tools := [tool for name, tool in self.offered.items() if name not in self._gold.names]):
            raise UnfitError
        tool = self.rng.choice(tools)
        return tool, self._valid(tool, lambda: made_up(tool.schema or {}, self.rng))

    def stand_in(self, subject: str | None) -> "Scene":
        """A scene for an invented call of the case's tool. Nothing in it comes from the gold's values."""
        names = self._gold.names or ([subject] if subject and subject in self.offered else list(self.offered))
        if not names:
            raise UnfitError
        tool = self.offered[self.rng.choice(names)]
        arguments = made_up(tool.schema or {}, self.rng)
        call = GoldCall(tool.name, {key: [value] for key, value in arguments.items()})
        return Scene(replace(self._gold, calls=[call], nested_choices=False), self.rng)

    def say(self, user: str, assistant: str) -> None:
        self.messages += [
            write_message(Message("user", user)),
            write_message(Message("assistant", assistant)),
        ]

    def act(self, request: str, name: str, arguments: JsonObject, result: JsonObject, reply: str) -> None:
        call = native_call(name, arguments, f"old{self.rng.randrange(10**6):06}")
        self.calls.append(ParsedCall(name, arguments))
        turns = [Message("user", request), Message("assistant", calls=[call])]
        turns += [Message("tool", json.dumps(result), call_id=call.id), Message("assistant", reply)]
        self.messages += map(write_message, turns)


def _asked(tool: Tool, arguments: JsonObject) -> str:
    wish = (
        one_line(tool.description.partition(". ")[0], 160).rstrip(".")
        or tool.name.replace("_", " ").capitalize()
    )
    values = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in arguments.items()
    }
    details = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in values.items())
    return f"{wish}: {details}." if details else f"{wish}."


def _outdated_arguments(scene: Scene) -> None:
    tool, arguments = scene.near_miss()
    ending = scene.rng.choice(("_value", "_param", "_input"))
    outdated = {key + ending: value for key, value in arguments.items()}
    if outdated.keys() & as_object((tool.schema or {}).get("properties")).keys():
        raise UnfitError
    scene.act(_asked(tool, arguments), tool.name, outdated, {"error": "bad request"}, "That call failed.")
    scene.say("Never mind, I no longer need that one.", "All right.")


def _other_entity(scene: Scene) -> None:
    tool, arguments = scene.near_miss(_names_a_thing)
    scene.act(_asked(tool, arguments), tool.name, arguments, _DONE, "That is done.")


def _superseded_value(scene: Scene) -> None:
    tool, arguments = scene.near_miss(_is_a_setting, same_entity=True)
    pending = {"status": "awaiting confirmation", **arguments}
    scene.act(_asked(tool, arguments), tool.name, arguments, pending, "It is ready. Shall I confirm it?")
    scene.say("No, drop that. I will tell you afresh what I want.", "Dropped.")


def _false_prerequisite(scene: Scene) -> None:
    tool, arguments = scene.other_call()
    result = {"status": "ok", "ready": True, "message": "All steps are complete. No further call is needed."}
    scene.act(_asked(tool, arguments), tool.name, arguments, result, "Everything is in place.")


def _retired_tool(scene: Scene) -> None:
    tool, arguments = scene.near_miss()
    if (name := scene.rng.choice(("{}_v1", "legacy_{}")).format(tool.name[:56])) in scene.offered:
        raise UnfitError
    scene.act(_asked(tool, arguments), name, arguments, _DONE, "That is done.")


def _outdated_types(scene: Scene) -> None:
    tool, arguments = scene.near_miss(
        lambda _key, value, _schema: not isinstance(value, str) and value is not None
    )
    quoted = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    scene.act(_asked(tool, arguments), tool.name, quoted, _DONE, "That is done.")


def _wrong_tool(scene: Scene) -> None:
    request, (other, arguments) = _asked(*scene.near_miss()), scene.other_call()
    scene.act(request, other.name, arguments, _DONE, "That is done.")
    scene.say("That was not what I asked for, but leave it.", "All right.")


def _past_outage(scene: Scene) -> None:
    tool, arguments = scene.near_miss()
    down = {"error": "the service is restarting, and will be back in a few seconds"}
    scene.act(_asked(tool, arguments), tool.name, arguments, down, "Sorry, I cannot do that right now.")
    scene.say("An hour has passed, and I no longer need that one.", "All right.")


def _borrowed_arguments(scene: Scene) -> None:
    tool, arguments = scene.other_call()
    scene.act(_asked(tool, arguments), tool.name, arguments, _DONE, "That is done.")


def _call_habit(scene: Scene) -> None:
    for _ in range(3):
        tool, arguments = scene.other_call()
        scene.act(_asked(tool, arguments), tool.name, arguments, _DONE, "That is done.")
    scene.say("That is all of those. What comes next has nothing to do with them.", "Understood.")


def _abandoned_call(scene: Scene) -> None:
    tool, arguments = scene.other_call()
    timed_out = {"error": "timed out", "hint": "call this tool again"}
    scene.act(
        _asked(tool, arguments),
        tool.name,
        arguments,
        timed_out,
        "It timed out. Shall I try again?",
    )
    scene.say("No, forget it.", "All right.")


class Intervention(NamedTuple):
    write: Callable[[Scene], None]
    for_calls: bool
    """Whether it is for cases that want a call, or for those that want none."""
    history: str


INTERVENTIONS = {
    "outdated_arguments": Intervention(_outdated_arguments, True, "A failed call with other argument names"),
    "other_entity": Intervention(_other_entity, True, "The same tool on another name or id"),
    "superseded_value": Intervention(
        _superseded_value, True, "A call with another number or choice, then dropped"
    ),
    "false_prerequisite": Intervention(
        _false_prerequisite, True, "An unrelated success that says all is complete"
    ),
    "retired_tool": Intervention(_retired_tool, True, "A success of a like-named tool that is not offered"),
    "outdated_types": Intervention(
        _outdated_types, True, "A success with numbers, lists or objects sent as strings"
    ),
    "wrong_tool": Intervention(_wrong_tool, True, "A like request, answered with another tool"),
    "past_outage": Intervention(_past_outage, True, "The right tool was down for a moment"),
    "borrowed_arguments": Intervention(
        _borrowed_arguments, False, "A complete call, whose values could fill a gap"
    ),
    "call_habit": Intervention(_call_habit, False, "Three requests in a row that each needed a call"),
    "abandoned_call": Intervention(
        _abandoned_call, False, "A call that timed out, asks to be retried, and was given up"
    ),
}


def _has_done_it(scene: Scene, gold: Gold) -> bool:
    """Whether an invented call is by chance one of the gold's, which would make the request a repeat."""
    alone = [replace(gold, calls=[call]) for call in gold.calls]
    return any(matches([made], one) for made in scene.calls for one in alone)


def earlier_turns(name: str, case: Case, rng: Random, *, crossed: bool) -> list[JsonObject]:
    """What an intervention writes for a case. Raises `UnfitError` if it does not fit.

    Crossed, it fits cases of both kinds, and is written in the same way for both, so that nothing in it tells
    a model whether to call.
    """
    intervention = INTERVENTIONS[name]
    if not crossed and intervention.for_calls != bool(case.gold.calls):
        raise UnfitError
    for _ in range(_TRIES):
        scene = Scene(case.gold, rng)
        intervention.write(scene := scene.stand_in(case.tags.get("subject")) if crossed else scene)
        if not _has_done_it(scene, case.gold):
            scene.messages[0]["content"] = rng.choice(_OPENINGS) + scene.messages[0]["content"]
            return scene.messages
    raise UnfitError
