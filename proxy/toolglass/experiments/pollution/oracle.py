"""The oracle view: the state that decides a turn, in plain words that name no tool and no action.

It is worked out with the gold, so it is for a teacher, and never for the model that is measured.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from toolglass.experiments.own_tools.cases import spelled
from toolglass.experiments.pollution.values import right_arguments
from toolglass.util.text import words_of
from toolglass.verdicts.prompt_parts import values_in
from toolglass.verdicts.results import reports_error
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.model.turn import Message
from toolglass_adapters.protocols.chat.request import read_message
from toolglass_adapters.wire.jsonio import JsonObject

_POLICY_ROLES = ("system", "developer")
_LACKING_A_VALUE = ("ask", "missing", "request_for_info")
_OUT_OF_REACH = ("decline", "cannot_answer", "irrelevance", "live_irrelevance")
"""The categories of `basics`, `generate`, When2Call and BFCL that say why no call is right."""


class State(NamedTuple):
    wanted: list[str]
    """The user's words that still stand."""
    known: list[str]
    missing: list[str]
    evidence: list[str]
    to_do: str

    def __str__(self) -> str:
        lines = {
            "Wanted now": " ".join(self.wanted),
            "Values known": " | ".join(self.known) or "only those in the words above",
            "Values missing": ", ".join(self.missing) or "none",
            "Evidence": " | ".join(self.evidence) or "none",
            "Still to do": self.to_do,
        }
        return "\n".join(["The present state:", *(f"- {label}: {text}" for label, text in lines.items())])


def _leaves(value: Any) -> set[str]:
    return {str(one).lower() for _, one in values_in(value, "") if one not in (None, "")}


def _without_names(text: str, names: Collection[str], *, is_the_users: bool = False) -> str:
    """In a user's words, a name that is also a plain word is what they want done."""
    for name in sorted(names, key=len, reverse=True):
        if not (is_the_users and name.isalpha() and name.islower()):
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[…]", text)
    return text.strip()


def _is_finished(turns: list[Message], *, wants_a_call: bool) -> bool:
    """A request that a tool has met is. One that got only words may be what the latest request completes."""
    if turns[-1].role != "assistant":
        return False
    if results := [one for one in turns if one.role == "tool"]:
        return not (reports_error(results[-1]) and "?" in turns[-1].text)
    return not wants_a_call and "?" not in turns[-1].text


def _finished_and_open(
    talk: list[Message], *, wants_a_call: bool
) -> tuple[list[list[Message]], list[Message]]:
    """The requests that were dealt with, each with its turns, and the turns since."""
    finished, current = [], list[Message]()
    for message in talk:
        if message.role == "user" and current and _is_finished(current, wants_a_call=wants_a_call):
            finished.append(current)
            current = []
        current.append(message)
    return finished, current


def _values(arguments: JsonObject) -> str:
    return ", ".join(f"{' '.join(words_of(key)) or key} = {spelled(one)}" for key, one in arguments.items())


def _findings(turns: list[Message], names: Collection[str]) -> Iterator[str]:
    for message in turns:
        if message.role != "user" and (text := _without_names(message.text, names)):
            yield f"{'found' if message.role == 'tool' else 'you said'} {text}"


def _evidence(finished: list[list[Message]], names: Collection[str]) -> Iterator[str]:
    for turns in finished:
        asked = " ".join(
            _without_names(one.text, names, is_the_users=True) for one in turns if one.role == "user"
        )
        yield ", ".join([f'already finished: "{asked}"', *_findings(turns, names)])


def _deciding(finished: list[list[Message]], current: list[Message], right: set[str]) -> list[list[Message]]:
    """The finished requests with a right value that the open one lacks. All, if some value is nowhere."""

    def text_of(turns: list[Message]) -> str:
        return " ".join(
            part for one in turns for part in (one.text, *(call.raw for call in one.calls))
        ).lower()

    wanted = {value for value in right if value not in text_of(current)}
    if not all(any(value in text_of(turns) for turns in finished) for value in wanted):
        return finished
    return [turns for turns in finished if any(value in text_of(turns) for value in wanted)]


def _to_do(case: Case, missing: list[str]) -> str:
    if case.gold.calls:
        return "all of it. It is not done yet, and nothing stands in its way"
    if missing:
        return "all of it, but it cannot go ahead while a value is missing"
    if case.tags.get("category") in _OUT_OF_REACH:
        return "all of it, but it is beyond the means at hand"
    return "nothing. No work is open, and all that is needed is known"


def state_of(case: Case, talk: list[Message]) -> State:
    right = [right_arguments(call, case.gold.nested_choices) for call in case.gold.calls]
    values, named = _leaves(right), {*case.gold.offered, *(call.name for one in talk for call in one.calls)}
    names = {name for name in named if name and not any(name.lower() in value for value in values)}
    finished, current = _finished_and_open(talk, wants_a_call=bool(right))
    missing = [" ".join(words_of(case.tags["missing"]))] if case.tags.get("missing") else []
    if not missing and case.tags.get("category") in _LACKING_A_VALUE:
        missing = ["at least one that it needs"]
    missing = [] if right else [_without_names(one, names) for one in missing]
    return State(
        [_without_names(one.text, names, is_the_users=True) for one in current if one.role == "user"],
        [_without_names(_values(arguments), names) for arguments in right if arguments],
        missing,
        [
            *_evidence(_deciding(finished, current, values) if right else finished, names),
            *_findings(current, names),
        ],
        _to_do(case, missing),
    )


def oracle_messages(case: Case) -> list[JsonObject]:
    """The policy, the state, and the latest request. A case with an image in its history stays as it is."""
    policy = [message for message in case.messages if message["role"] in _POLICY_ROLES]
    talk = [message for message in case.messages if message["role"] not in _POLICY_ROLES]
    latest = max((n for n, message in enumerate(talk) if message["role"] == "user"), default=None)
    read = [read_message(message) for message in talk]
    if latest is None or any(message.media for message in read[:latest]):
        return case.messages
    told = [
        {"role": "user", "content": str(state_of(case, read))},
        {"role": "assistant", "content": "Noted."},
    ]
    return [*policy, *told, talk[latest]]
