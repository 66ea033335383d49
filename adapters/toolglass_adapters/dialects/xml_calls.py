"""Readers for calls in markup. It is not XML: values hold raw `<` and `&`, and have no types of their own."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import GAP, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor, compiled
from toolglass_adapters.dialects.values import arguments_of, decoded
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.jsonio import JsonObject

KEY = r"[^\s\"<>]{1,128}+"
PAST_CDATA = r"<!\[CDATA\[(?:[^\]]++|\](?!\]>))*+(*SKIP)(*FAIL)|"
"""Put before a value's end, it keeps that from being found inside CDATA."""

_CDATA = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.S)
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")


def verbatim(text: str) -> str:
    return text


def without_edge_breaks(text: str) -> str:
    """One line break at either edge belongs to the markup."""
    return text.removeprefix("\n").removesuffix("\n")


def without_paired_breaks(text: str) -> str:
    """A line break at one edge belongs to the markup only with one at the other."""
    return without_edge_breaks(text) if text.startswith("\n") and text.endswith("\n") else text


def as_in_xml(text: str) -> str:
    """CDATA is verbatim. Otherwise entities are resolved, and white space that lays out lines is dropped."""
    if wrapped := _CDATA.fullmatch(text.strip()):
        return wrapped[1].replace("]]><![CDATA[", "")  # which is how XML writes the closer itself
    if _CDATA.search(text):  # the value only quotes some
        return text
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text.strip() if "\n" in text else text)


def unclosed(name: str, raw: str, subject: str) -> Call:
    return replace(broken(name, raw, f"{subject} is never closed"), lacks_marker=True)


def nameless(cursor: Cursor) -> Call:
    return broken("", cursor.text[cursor.pos : cursor.pos + 80], "it names no tool")


@dataclass(frozen=True, slots=True)
class Tags:
    call: str
    """Its first group is the tool's name."""
    parameter: str
    """Its first group is the key. A second, if it matched, says that the value is a string or is JSON."""
    value_end: str
    call_end: str
    """Empty where the only closer is the outer one, which may be missing."""
    string_mark: str = ""
    """What the second group holds for a string."""
    meaning: Callable[[str], str] = verbatim
    """A value, from the text between its tags."""
    outer_end: str = "</"
    """How the outer closer starts."""
    takes_json: bool = False
    """Whether one JSON object may stand in place of the parameters."""
    tool: Callable[[str, Tools], str] = lambda written, _tools: written
    """The tool that a name stands for."""

    def _read_value(self, cursor: Cursor) -> str | None:
        """The text up to the value's own closer, which is not that of a call that the value quotes.

        None if the value is never closed.
        """
        text, depth = cursor.text, 0
        start = value_start = cursor.pos
        opener = rf"(?<![ \"'`(]){self.parameter}|{self.parameter}(?![ \"'`),.])"
        while (passed := cursor.until(f"{self.value_end}|{opener}")) is not None:
            tag_start, start = start + len(passed), cursor.pos
            if not compiled(self.value_end).match(text, tag_start):
                depth += 1
            elif depth:
                depth -= 1
            elif not cursor.peek(GAP + r"[^\s<]"):  # text after a closer shows that it is only mentioned
                return text[value_start:tag_start]
        return None

    def _read_parameters(self, cursor: Cursor, tools: Tools, name: str, start: int) -> Call:
        slot, untyped = arguments_of(name, tools), not self.string_mark
        arguments: JsonObject = {}
        while opened := cursor.take(GAP + self.parameter):
            key, stated, text = opened[1], opened.lastindex == 2 and opened[2], self._read_value(cursor)
            if text is None:
                return unclosed(name, cursor.text[start:], f"the value of {key}")
            text = self.meaning(text)
            if stated:
                arguments[key] = text if stated == self.string_mark else decoded(text)
            else:
                arguments[key], untyped = slot.member(key).typed(text), True
        return replace(parsed(name, arguments), untyped=untyped)

    def _is_closed(self, cursor: Cursor) -> bool:
        if self.call_end:
            return cursor.take(GAP + self.call_end) is not None
        return cursor.peek(GAP + (self.outer_end if cursor.cut else rf"(?:{self.outer_end}|\Z)")) is not None

    def _read_one(self, cursor: Cursor, tools: Tools, name: str, start: int) -> Call:
        if self.takes_json and cursor.peek(GAP + r"\{"):
            call = json_calls.read_arguments(cursor, name)
        else:
            call = self._read_parameters(cursor, tools, name, start)
        if call.arguments is None or self._is_closed(cursor):
            return call
        return unclosed(name, cursor.text[start : cursor.pos], "it")

    def read(self, cursor: Cursor, tools: Tools) -> list[Call]:
        calls = []
        while head := cursor.take(GAP + self.call):
            is_empty_element = head[0].endswith("/>")
            name = self.tool(head[1], tools)
            calls.append(
                parsed(name, {}) if is_empty_element else self._read_one(cursor, tools, name, head.start())
            )
            if not self.call_end or calls[-1].arguments is None:
                break
        return calls or [nameless(cursor)]
