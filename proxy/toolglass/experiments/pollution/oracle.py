"""The oracle view: the facts of the history that decide the turn, in plain words that name no tool."""

import re
from collections.abc import Iterator
from typing import Any

from toolglass_adapters.gold import Case
from toolglass_adapters.jsonio import JsonObject, dumps
from toolglass_adapters.protocols.chat.reading import read_message
from toolglass_adapters.turn import Message

_POLICY_ROLES = ("system", "developer")
_SPEAKERS = {"user": "I said", "assistant": "You said", "tool": "The result was"}


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value not in (None, ""):
        yield str(value).lower()


def _facts(message: Message) -> Iterator[str]:
    if text := message.text.strip():
        yield f"{_SPEAKERS.get(message.role, 'It was said')}: {text}"
    for call in message.calls:
        yield f"You acted with: {dumps(call.arguments).decode() if call.arguments else 'no details'}"


def _deciding(case: Case, steps: list[list[str]], request: str) -> list[list[str]]:
    """From the first that holds a right value, or else the last. All, if a right value is in none."""
    wanted = {
        leaf
        for call in case.gold.calls
        for key, values in call.allowed.items()
        if key not in call.optional
        for leaf in _leaves(values[:1])
        if leaf not in request.lower()
    }
    texts = [" ".join(step).lower() for step in steps]
    if not case.gold.calls or not all(any(leaf in text for text in texts) for leaf in wanted):
        return steps
    first = next((n for n, text in enumerate(texts) if any(leaf in text for leaf in wanted)), len(steps) - 1)
    return steps[first:]  # a later step may correct an earlier one


def oracle_messages(case: Case) -> list[JsonObject]:
    """With no history, the request is the only deciding fact, and this is the original."""
    policy = [message for message in case.messages if message["role"] in _POLICY_ROLES]
    talk = [message for message in case.messages if message["role"] not in _POLICY_ROLES]
    latest = max((n for n, message in enumerate(talk) if message["role"] == "user"), default=None)
    read = [read_message(message) for message in talk]
    if latest is None or len(talk) == 1 or any(message.media for message in read[:latest]):
        return case.messages
    steps: list[list[str]] = []
    for message in read[:latest]:
        steps += [[]] if message.role == "user" or not steps else []
        steps[-1] += _facts(message)
    sections = {
        "These facts from earlier still hold:": [
            fact for step in _deciding(case, steps, read[latest].text) for fact in step
        ],
        "For the request that follows, this has happened already:": [
            fact for one in read[latest + 1 :] for fact in _facts(one)
        ],
    }
    text = "\n".join("\n- ".join([title, *facts]) for title, facts in sections.items() if facts)
    names = {*case.gold.offered, *(call.name for message in read for call in message.calls)} - {""}
    for name in sorted(names, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[…]", text)
    summary = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
    return [*policy, *(summary if text else []), talk[latest]]
