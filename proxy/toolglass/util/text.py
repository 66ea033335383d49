"""Keeps text from the wire as text wherever it goes, and small helpers for wording."""

import re
from collections.abc import Sequence

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Control characters but tab and line feed, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(text: str) -> str:
    """Text that both databases accept. The stored bodies keep the exact bytes."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Text that cannot drive a terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 300) -> str:
    return clip(" ".join(text[: limit * 4].split()), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def inert_json(text: str) -> str:
    """The same JSON, with whatever could drive a terminal written as an escape."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """A list in words, which ends in an ellipsis if there are more."""
    return separator.join([*names[:most], "…"] if len(names) > most else names)


def full_stop(text: str) -> str:
    return text if text.endswith((".", "…")) else text + "."


def words_of(name: str) -> list[str]:
    """The words of a name in snake case or camel case, in lower case."""
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def all_of(number: int, noun: str) -> str:
    """As in "the only turn", "both turns" and "all 3 turns"."""
    return {1: f"the only {noun}", 2: f"both {noun}s"}.get(number) or f"all {count(number, noun)}"
