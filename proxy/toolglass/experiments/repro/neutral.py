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
_BOUND = re.compile(r"[A-Za-z019]")
_PLAIN = """
    go up on at red sky box sea map tea blue lamp rock tree fish door green apple river stone cloud table
    yellow garden window silver forest planet morning blanket picture village lantern mountain sandwich
    umbrella notebook waterfall butterfly telescope strawberry lighthouse
""".split()  # noqa: SIM905
_SYLLABLES = [consonant + vowel for consonant in "bdklmnprst" for vowel in "aeiou"]
_OF_THE_SAME_WIDTH = {2: "éèüöáíñ", 3: "水山木火土日月", 4: "🙂🌲🍎🚲"}  # by the bytes of UTF-8
_DIGITS = "7305186492"
_HARMLESS_NUMBER, _EXACT_DIGITS = 2, 15


def is_harmless(word: str) -> bool:
    """Whether it identifies nobody once all that stood round it is gone."""
    return (word.isdigit() and len(word) <= _HARMLESS_NUMBER) or (len(word) == 1 and word.isascii())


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


def _is_kept(path: tuple[str, ...]) -> bool:
    is_a_setting = path[:-1] in ((), ("options",)) and (path[-1] in SETTINGS or path[-1] in TOKEN_LIMITS)
    return is_a_setting or path == ("model",)


def _in_text(text: str, new_word: Callable[[str], str], *, keeps_bounds: bool = False) -> str:
    """A bound is a single letter, or 0, 1 or 9, as in the pattern `[a-z0-9]`."""

    def replacement(found: re.Match[str]) -> str:
        is_kept = found[1] or found[0] in PUBLIC_WORDS or (keeps_bounds and _BOUND.fullmatch(found[0]))
        return found[0] if is_kept else new_word(found[0])

    return _WORD.sub(replacement, text)


def _reworded(value: Any, new_word: Callable[[str], str], path: tuple[str, ...] = ()) -> Any:
    if isinstance(value, dict):
        return {
            _in_text(key, new_word): one if _is_kept((*path, key)) else _reworded(one, new_word, (*path, key))
            for key, one in value.items()
        }
    if isinstance(value, list):
        return [_reworded(item, new_word, path) for item in value]
    if isinstance(value, str):
        if path[-1] == "arguments" and (inner := load_object(value)) is not None:
            return dumps(_reworded(inner, new_word, path)).decode()
        return _in_text(value, new_word, keeps_bounds=path[-1] == "pattern")
    if isinstance(value, bool) or value is None:
        return value
    digits, mark, exponent = repr(value).partition("e")
    return type(value)(_in_text(digits, new_word, keeps_bounds=True) + mark + exponent)


def private_words(body: JsonObject) -> list[str]:
    found: dict[str, None] = {}

    def note(word: str) -> str:
        found.setdefault(word)
        return word

    _reworded(body, note)
    return list(found)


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
        found: JsonObject = _reworded(body, lambda word: word if word in kept else self._stand_in(word))
        return found
