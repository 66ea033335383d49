"""Builders for the forms that several families share."""

from dataclasses import replace
from re import escape

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import GAP, Form, Reader, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.json_calls import closed_by
from toolglass_adapters.dialects.xml_calls import Tags
from toolglass_adapters.model.turn import Call


def json_after(marker: str, closer: str = "") -> Form:
    return json_calls.wrapped(escape(marker), escape(closer))


def array_after(marker: str, closer: str) -> Form:
    return replace(json_after(marker, closer), payload=rf"{GAP}\[{GAP}\{{")


def in_markup(opens: str, payload: str, tags: Tags, closes: str) -> Form:
    return Form(opens, GAP + payload, closed_by(closes, tags.read))


def unwrapped(tags: Tags, closes: str) -> Form:
    """Calls whose outer tag is missing. With so little to go on, a parameter or the closer must follow."""
    return Form("", f"{tags.call}{GAP}(?:{tags.parameter}|{tags.call_end})", closed_by(closes, tags.read))


def maybe(marker: str) -> str:
    """A marker that may be missing before another."""
    return f"(?:{marker}{GAP})?"


def in_group(opens: str, head: str, read_one: Reader, closes: str) -> Form:
    """Calls that each start with `head`, between `opens` and `closes`."""

    def read(cursor: Cursor, tools: Tools) -> list[Call]:
        calls = read_one(cursor, tools)
        while calls and calls[-1].arguments is not None and cursor.peek(GAP + head):
            cursor.take(GAP)
            calls += read_one(cursor, tools)
        return calls

    return Form(opens, head, closed_by(closes, read))
