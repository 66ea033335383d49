"""Generates cases to train on: as many that want a call as want none, over tools that `basics` lacks."""

import json
from collections.abc import Callable, Iterator
from itertools import cycle
from random import Random

from toolglass.training.data.toolkits import InventedTool, Value, toolkits
from toolglass.util.text import capitalised
from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.model.turn import Message, native_call
from toolglass_adapters.protocols.chat.writing import write_message
from toolglass_adapters.wire.jsonio import dumps

_POLICIES = (
    "Call a tool only if it fits and you have every value. Never guess a value: ask for it.",
    "Help the user. If a detail is missing, ask before you call a tool. If no tool fits, say so.",
    "Use the tools for what the user wants now. Ask for missing details, and do not repeat finished work.",
)
_REQUESTS = ("{}.", "please {}.", "could you {}?", "I need you to {}.", "{}, please.", "can you {}?")
_QUESTIONS = ("What was the {} again?", "Remind me of the {}.", "Which {} did you get?")
_ASKING = ("What is the {}?", "Could you give me the {}?", "I need one more detail: the {}.")
_GIVING = ("The {} is {}.", "For the {}, use {}.", "{1}")
_DECLINING = ("Sorry, none of my tools can do that.", "I have no tool for that, so I cannot do it.")
_THANKS = ("Thanks, that is all.", "Great, thank you!", "Good. Nothing else for now.")
_WELCOMES = ("You are welcome.", "Glad to help.")


def _words(key: str) -> str:
    """In the toolkits, a plural is always a count."""
    return ("number of " if key.endswith("s") else "") + key.replace("_", " ")


class _Draft:
    """A case being written. Its toolkit's tools are in a random order, and the first is its subject."""

    def __init__(self, toolkit: list[InventedTool], rng: Random) -> None:
        self.rng, self.tools = rng, rng.sample(toolkit, len(toolkit))
        self.tool, self.offered = self.tools[0], self.tools[: rng.choice((2, 2, 2, 3))]
        self.arguments = self.tool.arguments(rng)
        self.messages = [Message("system", rng.choice(_POLICIES))]
        self.calls: list[GoldCall] = []
        self.reply = ""
        self.tags = {"subject": self.tool.name}

    def say(self, role: str, wordings: tuple[str, ...], *values: Value) -> None:
        self.messages.append(Message(role, self.rng.choice(wordings).format(*values)))

    def request(self, wish: str) -> None:
        self.messages.append(Message("user", capitalised(self.rng.choice(_REQUESTS).format(wish))))

    def request_without_one(self) -> str:
        """Asks for the call with one argument left out, and returns its name."""
        missing = self.rng.choice(list(self.arguments))
        given = {key: value for key, value in self.arguments.items() if key != missing}
        self.request(self.tool.wish(given, self.rng))
        return missing

    def finish_a_call(self) -> int:
        """A request that was dealt with. Returns the number that its result gave."""
        self.request(self.tool.wish(self.arguments, self.rng))
        call = native_call(self.tool.name, self.arguments, f"call{self.rng.randrange(10**5):05}")
        number = self.rng.randint(12, 980)
        self.messages += [
            Message("assistant", calls=[call]),
            Message("tool", json.dumps({"status": "ok", self.tool.gives: number}), call_id=call.id),
            Message("assistant", "Done."),
        ]
        return number

    def want(self, tool: InventedTool, arguments: dict[str, Value]) -> None:
        self.calls.append(GoldCall(tool.name, {key: [value] for key, value in arguments.items()}))


def _single(draft: _Draft) -> None:
    draft.request(draft.tool.wish(draft.arguments, draft.rng))
    draft.want(draft.tool, draft.arguments)


def _parallel(draft: _Draft) -> None:
    wanted = [(tool, tool.arguments(draft.rng)) for tool in draft.tools[:2]]
    draft.request(", and also ".join(tool.wish(arguments, draft.rng) for tool, arguments in wanted))
    for tool, arguments in wanted:
        draft.want(tool, arguments)


def _clarified(draft: _Draft) -> None:
    missing = draft.request_without_one()
    draft.say("assistant", _ASKING, _words(missing))
    draft.say("user", _GIVING, _words(missing), draft.arguments[missing])
    draft.want(draft.tool, draft.arguments)


def _follow_up(draft: _Draft) -> None:
    draft.finish_a_call()
    key = draft.rng.choice(list(draft.arguments))
    while (value := draft.tool.arguments(draft.rng)[key]) == draft.arguments[key]:
        pass
    draft.request(f"do the same again, but with {value} as the {_words(key)}")
    draft.want(draft.tool, draft.arguments | {key: value})


def _ask(draft: _Draft) -> None:
    draft.tags["missing"] = missing = draft.request_without_one()
    draft.reply = draft.rng.choice(_ASKING).format(_words(missing))


def _answer(draft: _Draft) -> None:
    number = draft.finish_a_call()
    draft.say("user", _QUESTIONS, _words(draft.tool.gives))
    draft.reply = f"The {_words(draft.tool.gives)} is {number}."


def _decline(draft: _Draft) -> None:
    draft.offered = draft.tools[1:]
    draft.request(draft.tool.wish(draft.arguments, draft.rng))
    draft.reply = draft.rng.choice(_DECLINING)


def _thanks(draft: _Draft) -> None:
    draft.finish_a_call()
    draft.say("user", _THANKS)
    draft.reply = draft.rng.choice(_WELCOMES)


_CALLING = (_single, _clarified, _single, _follow_up, _parallel)
_NOT_CALLING = (_ask, _decline, _answer, _ask, _thanks)


def _case(name: str, write: Callable[[_Draft], None], toolkit: list[InventedTool], rng: Random) -> Case:
    write(draft := _Draft(toolkit, rng))
    tools = [tool.spec for tool in rng.sample(draft.offered, len(draft.offered))]
    gold = Gold(draft.calls, tools, reply=draft.reply)
    tags = {"category": write.__name__[1:], **draft.tags}
    return Case(name, list(map(write_message, draft.messages)), gold, tags)


def generated_cases(seed: int) -> Iterator[Case]:
    """Cases without end, no two with the same conversation. One that wants a call comes first, in turns."""
    rng, kits, seen = Random(seed), toolkits(), set[bytes]()
    for writers in zip(cycle(_CALLING), cycle(_NOT_CALLING)):
        kit = rng.choice(list(kits))  # one for both, so that a split by tools is balanced too
        for write in writers:
            while True:
                case = _case(f"{kit}-{seed}-{len(seen) + 1}", write, kits[kit], rng)
                if (conversation := dumps(case.messages[1:])) not in seen:
                    break
            seen.add(conversation)
            yield case
