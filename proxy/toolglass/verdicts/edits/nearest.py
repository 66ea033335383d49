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
    """A text without what parsers are known to change: its edges, line ends and escapes."""
    plain = _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), html.unescape(text))
    return plain.replace("\r", "").strip()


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


def _further(text: str, found: list[re.Match[str]], edge: int, steps: int, unmatched: str) -> int:
    """The token as many steps beyond `edge` as the quotation has unmatched ones, on no more lines."""
    reach = min(len(found) - 1, max(0, edge + steps))
    while text.count("\n", *sorted((found[edge].start(), found[reach].start()))) > unmatched.count("\n"):
        reach -= 1 if steps > 0 else -1
    return reach


def nearest_in(text: str, quote: str) -> Nearest:
    found, quoted = list(_TOKEN.finditer(text, 0, _LONGEST_TEXT)), list(_TOKEN.finditer(quote))[:_MOST_TOKENS]
    wanted, tokens = [one[0] for one in quoted], [one[0] for one in found]
    margin = 4 + len(wanted) // 2
    offset = max(0, _best_window(wanted, tokens) - margin)
    around = tokens[offset : offset + len(wanted) + 2 * margin]
    *blocks, _ = SequenceMatcher(None, wanted, around, autojunk=False).get_matching_blocks()
    if not blocks:
        return Nearest("", 0)
    head, tail = blocks[0].a, blocks[-1].a + blocks[-1].size - 1
    first = _further(text, found, offset + blocks[0].b, -head, quote[: quoted[head].start()].lstrip())
    last = offset + blocks[-1].b + blocks[-1].size - 1
    last = _further(text, found, last, len(wanted) - 1 - tail, quote[quoted[tail].end() :].rstrip())
    letters = "".join(wanted), "".join(tokens[first : last + 1])
    shared = SequenceMatcher(
        None, letters[0][:_MOST_TOKENS], letters[1][:_MOST_TOKENS], autojunk=False
    ).ratio()
    likeness = 1 if letters[0] == letters[1] else min(shared, 0.99)
    return Nearest(_with_edges(text, found[first].start(), found[last].end(), quote), likeness)
