"""Finds the part of a text that a quotation is most like."""

import html
import re
from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

_TOKEN = re.compile(r"\w+|[^\w\s]")
_ESCAPE = re.compile(r"\\+([ntr\"'/]?)")
_ESCAPED = {"n": "\n", "t": "\t", "r": ""}
_MOST_TOKENS, _LONGEST_TEXT = 1000, 500_000  # comparing is quadratic in the first


class Nearest(NamedTuple):
    text: str
    likeness: float
    """From 0 to 1. It is 1 if only white space differs."""


def as_any_parser_reads(text: str) -> str:
    """A text without what parsers are known to change: its edges, line ends, escapes and rare characters."""
    plain = _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), html.unescape(text))
    return re.sub(r"\r|[^\0-\x7f]", "", plain).strip()


def _best_window(wanted: list[str], tokens: list[str]) -> int:
    """Where the run of as many tokens starts that has the most of them."""
    lacking, shared, best = Counter(wanted), 0, (0, 0)
    for end, token in enumerate(tokens):
        shared += lacking[token] > 0
        lacking[token] -= 1
        if (start := end - len(wanted)) >= 0:
            lacking[tokens[start]] += 1
            shared -= lacking[tokens[start]] > 0
        best = max(best, (shared, -max(0, start + 1)))
    return -best[1]


def _with_edges(text: str, start: int, end: int, quote: str) -> str:
    """With the white space around it, where the quotation has some."""
    if quote[:1].isspace():
        start = len(text[:start].rstrip(" \t"))
    if quote[-1:].isspace():
        end += len(re.findall(r"^[ \t]*\r?\n?", text[end : end + 200])[0])
    return text[start:end]


def nearest_in(text: str, quote: str) -> Nearest:
    found = list(_TOKEN.finditer(text, 0, _LONGEST_TEXT))
    wanted, tokens = _TOKEN.findall(quote)[:_MOST_TOKENS], [one[0] for one in found]
    margin = 4 + len(wanted) // 2
    offset = max(0, _best_window(wanted, tokens) - margin)
    around = tokens[offset : offset + len(wanted) + 2 * margin]
    *blocks, _ = SequenceMatcher(None, wanted, around, autojunk=False).get_matching_blocks()
    if not blocks:
        return Nearest("", 0)
    # The tokens that the quotation has before and after those that match stand for as many of the text.
    first = max(0, offset + blocks[0].b - blocks[0].a)
    last = min(len(tokens), offset + blocks[-1].b + len(wanted) - blocks[-1].a) - 1
    letters = "".join(wanted)[:_MOST_TOKENS], "".join(tokens[first : last + 1])[:_MOST_TOKENS]
    likeness = (
        1 if wanted == tokens[first : last + 1] else SequenceMatcher(None, *letters, autojunk=False).ratio()
    )
    return Nearest(_with_edges(text, found[first].start(), found[last].end(), quote), likeness)
