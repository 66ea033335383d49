"""Follows the Markdown of a reply, to say what surrounds a place in it.

It works on a stream, and knows models' habits, such as a fence that opens after words. It does not follow the
nesting of lists and block quotes, so a whole text is also given to a CommonMark parser.
"""

import re
from dataclasses import dataclass, field

import regex

_CONTAINERS = r"(?:[ \t>]|(?:[-*+]|\d{1,9}[.)])(?=[ \t]))*+"
_OPENS = regex.compile(rf"({_CONTAINERS})(`{{3,}}+(?=[^`]*+\Z)|~{{3,}}+)[ \t]*+(\S*+)")
_OPENS_AFTER_WORDS = re.compile(r"()(?:[^`]*+)(`{3,}+)([\w+#.-]*+)\s*+\Z")
_CLOSES = re.compile(r"([ \t>]*+)(`{3,}+|~{3,}+)\s*+")
_OWN_FENCE = re.compile(r"(`++)\w*+")
_BACKTICKS = re.compile(r"`+")
_QUOTE_LINE = regex.compile(r"[ \t]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)*+>")
_MOST_INDENT = 3
_LONGEST_LINE = 4000


@dataclass(slots=True)
class Fence:
    """A fenced block of code."""

    mark: str
    language: str
    prefix: str
    """What stands before the mark: the indent, and the markers of lists and block quotes."""
    is_closed: bool = False
    has_text_after: bool = False

    def is_closed_by(self, line: str) -> bool:
        found = _CLOSES.fullmatch(line)
        if not (found and found[2].startswith(self.mark) and found[1].count(">") == self.prefix.count(">")):
            return False
        own, indent = len(self.prefix.expandtabs(4)), len(found[1].expandtabs(4))
        if own > _MOST_INDENT or self.prefix.strip():  # further left, it has left the list and opens another
            return own <= indent <= own + _MOST_INDENT
        return indent <= _MOST_INDENT


def _fence_opened_by(line: str) -> Fence | None:
    found = _OPENS.match(line) or _OPENS_AFTER_WORDS.match(line)
    return Fence(found[2], found[3].lower(), found[1]) if found else None


def _open_backticks(opened: str, line: str) -> str:
    for run in _BACKTICKS.findall(line):
        opened = "" if run == opened else opened or run
    return opened


@dataclass(slots=True)
class Markdown:
    """Takes a text piece by piece, and describes the place where it has got to."""

    line: str = ""
    """The present line, so far."""
    is_in_block_quote: bool = False
    """Whether an earlier line of this paragraph is in one."""
    _fence: Fence | None = None
    _closed: list[Fence] = field(default_factory=list)
    _backticks: str = ""

    @property
    def fence(self) -> Fence | None:
        """Some families write a call right after their last word, which may be a closing fence."""
        return None if self._fence is None or self._fence.is_closed_by(self.line) else self._fence

    @property
    def backticks(self) -> str:
        """Those that have opened inline code in this paragraph."""
        return "" if self._fence else _open_backticks(self._backticks, self.line)

    def feed(self, text: str) -> None:
        *whole, self.line = (self.line + text).split("\n")
        for line in whole:
            self._end_line(line)

    def pass_over(self, call: str) -> Fence | None:
        """A call's values are no Markdown. If it opens with a fence of its own, that is returned."""
        if self._fence and self._fence.is_closed_by(self.line):
            self.feed("\n")
        if len(self.line) > _LONGEST_LINE:  # it is read again for each call on it
            self._backticks, self.line = self.backticks, self.line[:80].replace("`", "'")
        if not call.startswith("```"):
            self.feed("call")
            return None
        opener = _OWN_FENCE.match(call)
        assert opener is not None
        self.feed(f"{opener[0]}\n")
        fence = self._fence
        self.feed(f"{' ' * len(fence.prefix)}{opener[1]}" if fence and call.endswith(opener[1]) else "")
        return fence

    def _end_line(self, line: str) -> None:
        if self._fence:
            if self._fence.is_closed_by(line):
                self._fence.is_closed = True
                self._closed, self._fence = [*self._closed[-8:], self._fence], None
            return
        self._fence = _fence_opened_by(line)
        if self._fence or not line.strip():
            self._backticks, self.is_in_block_quote = "", False
            return
        for fence in self._closed:
            fence.has_text_after = True
        self._closed = []
        self._backticks = _open_backticks(self._backticks, line)
        self.is_in_block_quote |= is_block_quote(line)


def is_block_quote(line: str) -> bool:
    return _QUOTE_LINE.match(line) is not None


def fenced_lines(text: str) -> list[range]:
    """The numbers of the lines in each fence, as CommonMark reads a whole text."""
    if "```" not in text and "~~~" not in text:
        return []
    from markdown_it import MarkdownIt  # few replies have both a fence and a call

    blocks = MarkdownIt("commonmark").disable("inline").parse(text)
    return [range(*block.map) for block in blocks if block.type == "fence" and block.map]
