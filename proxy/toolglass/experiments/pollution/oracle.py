"""The oracle view: the facts of the history that decide the turn, in plain words that name no tool."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from toolglass_adapters.formats.gold import Case
from toolglass_adapters.model.turn import Message
from toolglass_adapters.protocols.chat.request import read_message
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_POLICY_ROLES = ("system", "developer")
_SPEAKERS = {"user": "I said", "assistant": "You said", "tool": "The result was"}


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value not in (None, ""):
        yield str(value).lower()


def _right_values(case: Case) -> set[str]:
    return {
        leaf
        for call in case.gold.calls
        for key, values in call.allowed.items()
        if key not in call.optional
        for leaf in _leaves(values[:1])
    }


def _without_names(message: Message, names: Collection[str]) -> str:
    """A message's text without the tools' names.

    In a user's words, a name that is also a plain word is what they want done.
    """
    text = message.text.strip()
    for name in sorted(names, key=len, reverse=True):
        if message.role != "user" or not (name.isalpha() and name.islower()):
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[…]", text)
    return text


def _facts(messages: Iterable[Message], names: Collection[str]) -> Iterator[str]:
    for message in messages:
        if text := _without_names(message, names):
            yield f"{_SPEAKERS.get(message.role, 'It was said')}: {text}"
        for call in message.calls:
            yield f"You acted with: {dumps(call.arguments).decode() if call.arguments else 'no details'}"


def _deciding(case: Case, history: list[Message], request: str) -> list[Message]:
    """The part of a history that decides the turn.

    Without the early requests that were dealt with by a call, and hold no right value.

    All is kept if a right value is nowhere, since it may then follow from any of them.
    """
    steps: list[list[Message]] = []
    for message in history:
        steps += [[]] if message.role == "user" or not steps else []
        steps[-1].append(message)
    wanted = {value for value in _right_values(case) if value not in request.lower()}
    texts = [" ".join(_facts(step, ())).lower() for step in steps]
    if not case.gold.calls or not all(any(value in text for text in texts) for value in wanted):
        return history
    for step, text in zip(steps[:-1], texts, strict=False):
        if (
            not any(one.calls for one in step)
            or "?" in step[-1].text
            or any(value in text for value in wanted)
        ):
            break
        history = history[len(step) :]
    return history


def oracle_messages(case: Case) -> list[JsonObject]:
    """The messages of a case's oracle view.

    With no history, the request is the only deciding fact, and this is the original.
    """
    policy = [message for message in case.messages if message["role"] in _POLICY_ROLES]
    talk = [message for message in case.messages if message["role"] not in _POLICY_ROLES]
    latest = max((n for n, message in enumerate(talk) if message["role"] == "user"), default=None)
    read = [read_message(message) for message in talk]
    if latest is None or len(talk) == 1 or any(message.media for message in read[:latest]):
        return case.messages
    named = {*case.gold.offered, *(call.name for message in read for call in message.calls)}
    names = {
        name for name in named if name and not any(name.lower() in value for value in _right_values(case))
    }
    sections = {
        "These facts from earlier still hold:": [
            *_facts(_deciding(case, read[:latest], read[latest].text), names)
        ],
        "For the request that follows, this has happened already:": [*_facts(read[latest + 1 :], names)],
    }
    text = "\n".join("\n- ".join([title, *facts]) for title, facts in sections.items() if facts)
    summary = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
    return [*policy, *(summary if text else []), talk[latest]]
