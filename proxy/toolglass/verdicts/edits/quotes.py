"""Finds the text that a call quotes from a file. It goes by the shape of arguments, whatever the tool."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import combinations
from typing import NamedTuple

from toolglass.util.text import words_of
from toolglass.verdicts.results import reports_error
from toolglass_adapters.model.turn import Call, Message
from toolglass_adapters.wire.jsonio import JsonObject

_PATH_WORDS = {"path", "file", "filename", "filepath", "uri"}
_OLD_WORDS = {"old", "original", "before", "existing", "current", "from"}
_QUOTE_WORDS = _OLD_WORDS | {"search", "find", "target", "match", "needle", "anchor", "expected", "pattern"}
_NEW_WORDS = {"new", "replace", "replacement", "after", "to", "with", "updated", "insert", "content", "text"}
_MOST_EDITS, _DEEPEST, _COMPARED = 64, 4, 300
_BLOCK = re.compile(r"^[<-]{5,9} SEARCH>?\n(.*?)\n?^={5,9}\n(.*?)\n?^[>+]{5,9} REPLACE", re.M | re.S)
_IS_PATCH = re.compile(r"^(?:\*\*\* Update File: |@@)", re.M)
_PATCH_HEADER = re.compile(r"(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(\S[^\t]*)")
_END = 600  # characters
_NOT_FOUND = re.compile(
    r"(?i)n[o']t (?:be )?(?:found|find|locate|match|appear|contain|occur|exist in|present in|apply)"
    r"|(?:failed|unable) to (?:find|locate|match)|hunk #?\d+ failed"
    r"|\b(?:0|no|zero) (?:exact )?(?:occurrence|match|replacement|such (?:text|string))"
)
_NO_FILE = re.compile(
    r"(?im)(?:^|: |>)(?:the )?(?:file|path|directory|command|tool)(?: \S+)? (?:was )?not found"
    r"|ENOENT|no such file|(?:find|locate) (?:the )?file\b"
)
_WORKED = re.compile(
    r"(?i)\bsuccess(?!\W{1,4}false)|has been (?:updated|edited)|^\W*(?:applied|updated|edited)\b"
)


class Edit(NamedTuple):
    path: str | None
    quote: str
    replacement: str
    is_ordered: bool = True
    """False if no name says which of the two texts is the quote."""
    is_patch: bool = False


def path_in(arguments: JsonObject) -> str | None:
    named = (value for key, value in arguments.items() if _PATH_WORDS.intersection(words_of(key)[-1:]))
    return next((one for one in named if isinstance(one, str) and one and "\n" not in one), None)


def _hunks(patch: str, path: str | None) -> Iterator[Edit]:
    """Of a unified diff, or of the patch format that OpenAI's models write."""
    lines: list[str] = []
    for line in [*patch.split("\n"), "@@"]:
        header = _PATCH_HEADER.match(line)
        if line[:1] in " -+" and not header and not line.startswith("--- "):
            lines.append(line)
            continue
        old, new = ("\n".join(one[1:] for one in lines if one[:1] != other).rstrip("\n") for other in "+-")
        if old != new:
            yield Edit(path, old, new, is_patch=True)
        lines, path = [], header[1].strip() if header else path


def _in_text(text: str, path: str | None) -> Iterator[Edit]:
    if " REPLACE" in text:
        yield from (Edit(path, old, new, is_patch=True) for old, new in _BLOCK.findall(text))
    elif _IS_PATCH.search(text):
        yield from _hunks(text, path)


def _is_quote(key: str) -> bool:
    words = words_of(key)
    return words[-2:] == ["to", "replace"] or (bool(_QUOTE_WORDS.intersection(words)) and "new" not in words)


def _in_pair(texts: dict[str, str], path: str | None) -> Edit | None:
    if (old := next(filter(_is_quote, texts), None)) is not None:
        new = next((key for key in texts if key != old and _NEW_WORDS.intersection(words_of(key))), None)
        if new is not None or "old" in words_of(old):  # or else it is a search
            return Edit(path, texts[old], texts.get(new or "", ""))
    for one, other in combinations(list(texts.values())[:6] if path else (), 2):
        if SequenceMatcher(None, one[:_COMPARED], other[:_COMPARED], autojunk=False).ratio() > 0.5:
            return Edit(path, one, other, is_ordered=False)
    return None


def _in_value(value: object, path: str | None, depth: int) -> Iterator[Edit]:
    if isinstance(value, str):
        yield from _in_text(value, path)
    elif isinstance(value, dict) and depth:
        path = path_in(value) or path
        texts = {key: one for key, one in value.items() if isinstance(one, str) and one != path}
        if pair := _in_pair(texts, path):
            yield pair
        else:
            yield from _in_value(list(value.values()), path, depth)
    elif isinstance(value, list) and depth:
        for item in value[:_MOST_EDITS]:
            yield from _in_value(item, path, depth - 1)


def edits_in(call: Call) -> list[Edit]:
    found = _in_value(call.raw if call.arguments is None else call.arguments, None, _DEEPEST)
    return [edit for edit in found if edit.quote.strip()][:_MOST_EDITS]


def says_not_found(result: Message) -> bool:
    """A result that reports no error may go on to show the file, so only its first line is read."""
    text = result.text[:_END]
    if result.is_error is False or not (found := _NOT_FOUND.search(text)):
        return False
    before = text[: found.start()]
    return (reports_error(result) or "\n" not in before) and not (
        _WORKED.search(before) or _NO_FILE.search(text)
    )
