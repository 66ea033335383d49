"""Replaces a user's words, names and numbers with neutral ones of the same shape."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import count, product
from typing import Any

from toolglass.experiments.repro.vocabulary import PUBLIC_WORDS, SETTINGS
from toolglass.experiments.variants.parts import TOKEN_LIMITS
from toolglass_adapters.wire.jsonio import JsonObject, dumps, load_object

# An escape such as `\n` or `\d`, or else a run of all that is neither white space nor punctuation.
_WORD = re.compile(r"(\\[bdnrstwDSW])|[^\s\0-/:-@\[-`{-\xbf\u2000-\u2bff\u3000-\u303f]+")
_PLAIN = """
    go up on at red sky box sea map tea blue lamp rock tree fish door green apple river stone cloud table
    yellow garden window silver forest planet morning blanket picture village lantern mountain sandwich
    umbrella notebook waterfall butterfly telescope strawberry lighthouse
""".split()  # noqa: SIM905
_SYLLABLES = [consonant + vowel for consonant in "bdklmnprst" for vowel in "aeiou"]
_OF_THE_SAME_WIDTH = {2: "éèüöáíñ", 3: "水山木火土日月", 4: "🙂🌲🍎🚲"}  # by the bytes of UTF-8
_DIGITS = "7305186492"
_HARMLESS_NUMBER, _EXACT_DIGITS = 2, 15


def _is_public(word: str) -> bool:
    """A single letter or one of these digits may be part of a pattern, such as `[a-z0-9]`."""
    return word in PUBLIC_WORDS or (len(word) == 1 and word.isascii() and word not in "2345678")


def is_harmless(word: str) -> bool:
    """Whether it identifies nobody once all that stood round it is gone."""
    return word.isdigit() and len(word) <= _HARMLESS_NUMBER


def _numbers_like(word: str) -> Iterator[str]:
    """Each starts with as many zeros. A long one is odd and past 2**53, so that a float rounds it."""
    zeros = word[: len(word) - len(word.lstrip("0"))][: len(word) - 1]
    size = len(word) - len(zeros)
    first = int((("91" if size > _EXACT_DIGITS else "") + _DIGITS * 4)[:size]) | 1
    yield from (zeros + str(first + 2 * step).rjust(size, "7") for step in count())


def _words_like(word: str) -> Iterator[str]:
    yield from (plain for plain in _PLAIN if len(plain) == len(word))
    for size in count(1):
        for syllables in product(_SYLLABLES, repeat=size):
            yield ("".join(syllables) * len(word))[: max(len(word), 2 * size - 1)]


def _shaped(plain: str, word: str) -> str:
    """With the word's capitals, and digits and rare letters where it has some."""

    def letter(new: str, old: str) -> str:
        others = _DIGITS if old in _DIGITS else _OF_THE_SAME_WIDTH.get(len(old.encode(errors="replace")))
        return others[ord(new) % len(others)] if others else new.upper() if old.isupper() else new

    return "".join(map(letter, plain, word)) + plain[len(word) :]


def _is_kept(key: str, holder: str | None) -> bool:
    is_a_setting = holder in (None, "options") and (key in SETTINGS or key in TOKEN_LIMITS)
    return is_a_setting or (holder is None and key == "model")


def _reworded(value: Any, new_word: Callable[[str], str], key: str | None = None) -> Any:
    def text(given: str) -> str:
        return _WORD.sub(lambda found: found[1] or new_word(found[0]), given)

    if isinstance(value, dict):
        return {
            text(name): one if _is_kept(name, key) else _reworded(one, new_word, name)
            for name, one in value.items()
        }
    if isinstance(value, list):
        return [_reworded(item, new_word, key) for item in value]
    if isinstance(value, str):
        inner = load_object(value) if key == "arguments" else None
        return text(value) if inner is None else dumps(_reworded(inner, new_word, key)).decode()
    if isinstance(value, bool) or value is None:
        return value
    digits, mark, exponent = repr(value).partition("e")
    return type(value)(text(digits) + mark + exponent)


def private_words(body: JsonObject) -> list[str]:
    found: dict[str, None] = {}

    def note(word: str) -> str:
        found.setdefault(word)
        return word

    _reworded(body, note)
    return [word for word in found if not _is_public(word)]


class Neutraliser:
    """Gives each word one stand-in throughout, so that a call still names its tool."""

    def __init__(self, original: JsonObject) -> None:
        self._taken = {word.lower() for word in (*private_words(original), *PUBLIC_WORDS)}
        self._stand_ins: dict[str, str] = {}
        self._left: dict[tuple[bool, int, int], Iterator[str]] = {}

    def _stand_in(self, word: str) -> str:
        if word not in self._stand_ins:
            is_number = word.isdecimal()
            shape = is_number, len(word), len(word.lstrip("0"))
            left = self._left.setdefault(shape, _numbers_like(word) if is_number else _words_like(word))
            plain = next(one for one in left if one not in self._taken)
            self._taken.add(plain)
            self._stand_ins[word] = plain if is_number else _shaped(plain, word)
        return self._stand_ins[word]

    def reworded(self, body: JsonObject, kept: Collection[str] = ()) -> JsonObject:
        found: JsonObject = _reworded(
            body, lambda word: word if word in kept or _is_public(word) else self._stand_in(word)
        )
        return found
