"""A position in a model's text that only moves forward, which keeps every dialect linear in the text.

The text may be the start of a stream. Whenever a reader's result could change with more text, the cursor
says so in `starved`, so readers need no streaming logic of their own.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from toolglass_adapters.wire.jsonio import loads

_LOOK_AHEAD = 256
# Whatever may stand between two brackets of a JSON value.
_JSON_RUN = regex.compile(r'(?:[\s,:0-9eE.+\-]++|true|false|null|"(?:[^"\\\n]++|\\.)*+")*+')
_JSON_CUT = regex.compile(r'(?:"(?:[^"\\\n]++|\\.)*+\\?|[a-z]{0,4})\Z')


@cache
def compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern)


@cache
def unfinished(pattern: str) -> regex.Pattern[str]:
    """A pattern that never completes: its partial match shows where `pattern` runs into the end."""
    return regex.compile(rf"(?:{pattern})\Z[\s\S]")


class Cursor:
    __slots__ = ("cut", "final", "pos", "starved", "text")

    def __init__(self, text: str, pos: int, final: bool, cut: bool = False) -> None:
        self.text, self.pos, self.final = text, pos, final
        self.cut = cut
        """The text ends where a limit or a filter stopped it, not where the model did."""
        self.starved = False

    def peek(self, pattern: str) -> regex.Match[str] | None:
        if not self.final and unfinished(pattern).match(self.text, self.pos, partial=True):
            self.starved = True
        return compiled(pattern).match(self.text, self.pos)

    def sees(self, literals: Sequence[str]) -> bool:
        """Whether one of these comes next, white space aside."""
        rest = self.text[self.pos : self.pos + _LOOK_AHEAD].lstrip()
        at_end = self.pos + _LOOK_AHEAD >= len(self.text)
        self.starved |= at_end and any(literal.startswith(rest) for literal in literals)
        return rest.startswith(tuple(literals))

    def take(self, pattern: str) -> regex.Match[str] | None:
        if found := self.peek(pattern):
            self.pos = found.end()
        return found

    def until(self, pattern: str) -> str | None:
        """The text before the next match, moving past that match. With no match, moves to the end."""
        start = self.pos
        found = compiled(pattern).search(self.text, start)
        if found is None:
            self.run_out()
            return None
        self.pos = found.start()
        self.take(pattern)
        return self.text[start : found.start()]

    def run_out(self) -> None:
        self.pos, self.starved = len(self.text), True

    def at_end(self) -> bool:
        """Whether only white space is left."""
        return self.peek(r"\s*+\Z") is not None

    def json(self) -> Any:
        """The JSON object or array that starts here. Raises ValueError, having moved to where it broke."""
        text, start, depth = self.text, self.pos, 0
        while True:
            run = _JSON_RUN.match(text, self.pos)
            assert run is not None
            self.pos = run.end()
            bracket = text[self.pos : self.pos + 1]
            if bracket not in ("{", "[", "}", "]"):
                break
            self.pos += 1
            depth += 1 if bracket in "{[" else -1
            if depth <= 0:
                return loads(text[start : self.pos])
        if _JSON_CUT.match(text, self.pos):
            self.run_out()
            raise ValueError("it is never closed")
        raise ValueError(f"it breaks at {text[self.pos]!r}, character {self.pos - start + 1}")
