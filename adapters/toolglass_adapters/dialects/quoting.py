"""Tells a call that a text only quotes from one that it makes. A quoted call must never be run."""

import re

from toolglass_adapters.dialects.cursor import Cursor

LOOK_BACK = 400
_BLANK = r"\s{0,64}+"
_SPACE = r"[ \t]{0,8}+"
_CODE_MARK = re.compile(r"(?<!`)``?(?!`)")
_FENCE = r"(?:```|~~~)"
_OPEN_FENCE = re.compile(rf"(?:\A|\n){_FENCE}\w*[ \t]*\n\s*\Z")
_DISCLAIMER = re.compile(
    r"(?i)(?:\bI (?:did not|didn't|will not|won't|have not|haven't|refused? to) (?:run|call|execute|make)"
    r"(?: (?:it|this|that|these|them|the following)(?: \w+)?)?|\blooks? like this|\b(?:for|an) example)"
    rf"[*_]*:\s*(?:{_FENCE}\w*\s*)?\Z"
)
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "«": "»", "「": "」"}
_SENTENCE_END = re.compile(r"[.!?]\W*\s|[。！？\n]")
_CLOSING_MARK = re.compile(r"</[^<>]{1,40}>|<[^<>]{0,30}end[^<>]{0,30}>|\[END\w*\]", re.I)


def _is_set_apart(before: str, after: Cursor) -> bool:
    """In inline code, a block quote or a table, or announced as an example or as not made."""
    line = before.rpartition("\n")[2]
    if line.lstrip(" ").startswith(("> ", "| ")) or line.endswith("<code>") or _DISCLAIMER.search(before):
        return True
    return len(_CODE_MARK.findall(line)) % 2 == 1 and after.peek(r"[^`\n]{0,400}+`") is not None


def _sentence_goes_on(before: str, after: Cursor) -> bool:
    last = before.rstrip(" \t*_")[-1:]
    if last in _QUOTES and after.peek(_QUOTES[last]):
        return True
    if (last.isalnum() or last in (",", "(", "，")) and after.peek(rf"[*_]{{0,3}}+{_SPACE}[\w.,;:!?)。，、]"):
        return True
    if after.peek(rf"(?:[,;，]{_SPACE}|[ \t]{{1,8}}+(?:[(–—-]{_SPACE})?)\p{{Ll}}"):
        return True
    last = before.rstrip()[-1:]
    return (last.isalnum() or last in (",", ":")) and after.peek(
        rf"{_SPACE}\n{_BLANK}\p{{Ll}}++[ ,]"
    ) is not None


def is_quoted(before: str, after: Cursor, *, is_whole: bool, is_marked: bool) -> bool:
    """Whether calls that stand together are quoted, by the prose before them and the text after them.

    What follows a call that is not whole may be the rest of it, and so says nothing of the sentence.
    """
    if _is_set_apart(before, after):
        return True
    if not is_whole:
        return False
    # Models put bare JSON in a fence to call it. A call with markers of its own is there as an example.
    if is_marked and _OPEN_FENCE.search(before) and after.peek(rf"{_BLANK}{_FENCE}{_BLANK}\w"):
        return True
    if before.endswith(":\n\n    ") and after.peek(r"\n\n\w"):  # an indented block of code
        return True
    return _sentence_goes_on(before, after)


def in_one_sentence(between: str) -> bool:
    return len(between) < LOOK_BACK and not _SENTENCE_END.search(between)


def closes_a_call(text: str) -> bool:
    return _CLOSING_MARK.search(text) is not None
