"""Reads a request with its harness's profile: whose session it is, what it is for, and what the task is."""

import re
from collections.abc import Sequence
from itertools import islice

from toolglass_adapters import harnesses
from toolglass_adapters.harnesses.base import Harness, Purpose
from toolglass_adapters.model.turn import Message, Request
from toolglass_adapters.wire.headers import Headers, header

_START = 8000  # characters
_OPENING = 12  # messages
_TAGGED = re.compile(r"\s*(?:# AGENTS\.md[^\n]*\s*)?<([\w-]{1,40})[^>]{0,200}>.*?</\1>", re.S)


def session_of(harness: Harness | None, headers: Headers) -> str | None:
    """The session that a request names. A sub-agent's is its parent's."""
    known = [harness] if harness else harnesses.BY_NAME.values()
    return next(
        (found for one in known for name in one.session_headers if (found := header(headers, name))), None
    )


def purpose_of(harness: Harness | None, headers: Headers, request: Request) -> Purpose:
    if not (harness and harness.side_requests and request.messages):
        return "main"
    first = request.messages[0]
    last = next((one for one in reversed(request.messages) if one.role != "system"), first)
    texts = {
        "headers": "\n".join(f"{name}: {value}" for name, value in headers),
        "system": first.text[:_START] if first.role == "system" else "",
        "last_message": last.text[:_START] if last.role == "user" else "",
    }
    for purpose, where, pattern in harness.side_requests:
        if re.search(pattern, texts[where], re.M if where == "headers" else 0):
            return purpose
    return "main"


def is_canned(harness: Harness | None, message: Message) -> bool:
    """Whether the harness wrote an assistant message itself."""
    pattern = harness and harness.canned_reply
    return bool(
        pattern
        and message.role == "assistant"
        and not message.calls
        and re.fullmatch(pattern, message.text.strip())
    )


def _without_context(text: str) -> str:
    """Harnesses put what they add to a user's message in tags."""
    while (found := _TAGGED.match(text)) and found[1] != "task":
        text = text[found.end() :]
    return text.strip()


def resumes_from_summary(harness: Harness | None, messages: Sequence[Message]) -> bool:
    pattern = harness and harness.summary
    users = (one.text for one in islice(messages, _OPENING) if one.role == "user")
    return bool(pattern) and any(re.match(pattern or "", _without_context(text)) for text in users)


def first_message(harness: Harness | None, messages: Sequence[Message]) -> str:
    """What the user said first, without the context and examples that the harness puts before it."""
    opening = messages[:_OPENING]
    canned = [place for place, one in enumerate(opening) if is_canned(harness, one)]
    texts = [
        one.text
        for place, one in enumerate(opening)
        if one.role == "user" and place + 1 not in canned and place >= min(canned, default=0)
    ]
    return next(filter(None, map(_without_context, texts)), texts[0] if texts else "")
