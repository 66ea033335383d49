"""Tells by its place whether a text makes a call or only quotes one. A quoted call must never be run."""

import re
from enum import StrEnum

from toolglass_adapters.dialects import disowning
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.markdown import Markdown, is_block_quote


class Doubt(StrEnum):
    """Why a call that stands in a text is not delivered. Each value is worded to follow "since"."""

    QUOTED = "it is only quoted"
    """The one that leaves no doubt: this is no attempt at a call."""
    IN_CODE = "it stands in a block of code"
    SET_APART = "it stands in a list or a quotation"
    DISOWNED = "the words beside it may disown it"
    NOT_ALONE = "a call with no markers must be the whole answer"
    BESIDE_A_CALL = "it stands in the text beside a call that the server did read"
    UNFINISHED = "it may be reasoning that did not end"
    UNCLEAR_END = "it is unclear where a value ends"
    MUSED = "the reasoning went on after it"
    AFTER_A_DOUBT = "a call before it is in doubt, and it may depend on that one"
    FROM_A_RESULT = "the same text stands in a tool's result"
    FROM_THE_USER = "the same text stands in the user's message"


LOOK_BACK = 400
_BLANK = r"\s{0,64}+"
_SPACE = r"[ \t]{0,8}+"
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "«": "»", "「": "」"}
_SENTENCE_END = re.compile(r"[.!?]\W*\s|[。！？\n]")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,9}[.)])(?:\s*|\s.*:[*_\s]*)")
_INDENT = re.compile(r"[ \t]{2,}|\t")
_IN_A_STATEMENT = re.compile(r"(?:[=(\[]|\A\s*(?:return|yield|assert|#|//))\s*\Z")
CLOSING_MARK = re.compile(
    r"</[^<>]{1,40}>|<[^<>]{0,30}(?:end|close)[^<>]{0,30}>|<[\w.]{1,30}\|>|\[END\w*\]", re.I
)


def _is_in_inline_code(markdown: Markdown, after: Cursor) -> bool:
    """Backticks that nothing closes are only backticks, unless the call follows them at once."""
    if not (ticks := markdown.backticks):
        return False
    closes = rf"(?:[^\n]|\n(?![ \t]*+\n)){{0,{LOOK_BACK}}}?(?<!`)`{{{min(len(ticks), 9)}}}(?!`)"
    return markdown.line.rstrip().endswith("`") or after.peek(closes) is not None


def _is_in_a_line_of_something(line: str, after: Cursor) -> bool:
    """In a block quote, a row of a table, a string or a statement."""
    if is_block_quote(line) and line[-1] in " >:":
        return True
    if "|" in line and line.rstrip().endswith("|") and line[-1] == " ":
        return True
    if line.lstrip().startswith("|") and after.peek(rf"[^\n|]{{0,{LOOK_BACK}}}+\|"):
        return True
    if line.count('"') % 2 and after.peek(rf'[^\n"]{{0,{LOOK_BACK}}}+"'):
        return True
    return line.endswith("<code>") or _IN_A_STATEMENT.search(line[-LOOK_BACK:]) is not None


def _sentence_goes_on(before: str, after: Cursor) -> bool:
    last = before.rstrip(" \t*_")[-1:]
    if last in _QUOTES and after.peek(_QUOTES[last]):
        return True
    if (last.isalnum() or last in (",", "(", "，")) and after.peek(rf"[*_]{{0,3}}+{_SPACE}[\w.,;:!?)。，、]"):
        return True
    return after.peek(rf"(?:[,;，]{_SPACE}|[ \t]{{1,8}}+(?:[(–—-]{_SPACE})?)\p{{Ll}}") is not None


def _may_be_shown(sentence: str, after: Cursor) -> bool:
    """Whether the prose on the lines round it treats it as a thing that is shown."""
    last = sentence[-1:]
    if (last.isalnum() or last in (",", ":")) and after.peek(rf"{_SPACE}\n{_BLANK}\p{{Ll}}++[ ,]"):
        return True
    if disowning.only_introduces(sentence) and after.peek(rf"{_SPACE}\r?\n\r?\n{_BLANK}[*_]{{0,2}}\w"):
        return True
    return after.peek(rf"[\s`~*]{{0,64}}+{disowning.TAKES_BACK}") is not None


def _is_set_apart(markdown: Markdown, before: str) -> bool:
    line = markdown.line
    if markdown.is_in_block_quote or is_block_quote(line) or _LIST_ITEM.fullmatch(line):
        return True
    return bool(before.strip() and _INDENT.fullmatch(line))


def doubt_by_place(markdown: Markdown, before: str, after: Cursor, *, is_whole: bool) -> Doubt | None:
    """For calls that stand together, by the prose before them and the text after them. Fences are left out.

    What follows a call that is not whole may be the rest of it, and so says nothing of the sentence.
    """
    sentence = disowning.last_sentence(before)
    if (
        disowning.disowns(sentence)
        or _is_in_inline_code(markdown, after)
        or _is_in_a_line_of_something(markdown.line, after)
        or (is_whole and before.endswith(":\n\n    ") and after.peek(r"\n\n\w"))  # an indented block of code
        or (is_whole and _sentence_goes_on(before, after))
    ):
        return Doubt.QUOTED
    if disowning.may_disown(sentence) or (is_whole and _may_be_shown(sentence, after)):
        return Doubt.DISOWNED
    return Doubt.SET_APART if _is_set_apart(markdown, before) else None


def in_one_sentence(between: str) -> bool:
    return len(between) < LOOK_BACK and not _SENTENCE_END.search(between)
