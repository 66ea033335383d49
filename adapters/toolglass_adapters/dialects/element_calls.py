"""Reads MiniMax M3's calls, where each argument is an element of its own name, and elements nest."""

from dataclasses import replace
from typing import Any, NamedTuple

from toolglass_adapters.dialects.base import GAP, NAME, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.values import Slot, arguments_of
from toolglass_adapters.dialects.xml_calls import nameless, unclosed
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.jsonio import JsonObject

_TOKEN = r"\]<\]minimax\[>\["
TAG = rf"{_TOKEN}{GAP}<"
"""A special token comes before every tag, so a value can hold any other markup."""
_INVOKE = rf"""{GAP}{TAG}invoke name=["']?({NAME})["']?>"""
_MAX_DEPTH = 64


class _Element(NamedTuple):
    name: str
    children: "list[_Element]"
    text: str = ""


def _members(elements: list[_Element], slot: Slot) -> JsonObject:
    """A name that is repeated stands for a list."""
    by_name: dict[str, list[_Element]] = {}
    for element in elements:
        by_name.setdefault(element.name, []).append(element)
    return {
        name: _value(same[0], slot.member(name)) if len(same) == 1 else _items(same, slot.member(name))
        for name, same in by_name.items()
    }


def _items(elements: list[_Element], slot: Slot) -> list[Any]:
    return [_value(element, slot.item(index)) for index, element in enumerate(elements)]


def _value(element: _Element, slot: Slot) -> Any:
    types = slot.types()
    containers = types & {"array", "object"}
    if not element.children and (element.text.strip() or "string" in types or not containers):
        return slot.typed(element.text)
    is_list = (
        "array" in types if len(containers) == 1 else all(one.name == "item" for one in element.children)
    )
    return _items(element.children, slot) if is_list else _members(element.children, slot)


def _read_one(cursor: Cursor, tools: Tools, name: str, start: int) -> Call:
    path = [_Element("invoke", [])]
    while (text := cursor.until(_TOKEN)) is not None and (tag := cursor.take(GAP + r"<(/?)([^<>]{1,128}+)>")):
        inside, closes = path[-1], tag[1]
        if closes and tag[2] != inside.name:
            break
        if text.strip() and (inside.children or not closes or len(path) == 1):
            return broken(name, cursor.text[start : cursor.pos], "it has text between its elements")
        if len(path) > _MAX_DEPTH:
            return replace(
                broken(name, cursor.text[start : cursor.pos], "it is nested too deeply"), too_deep=True
            )
        if not closes:
            path.append(_Element(tag[2], []))
        elif len(path) == 1:
            return replace(parsed(name, _members(inside.children, arguments_of(name, tools))), untyped=True)
        else:
            path.pop()
            path[-1].children.append(inside._replace(text=text))
    subject = f"the value of {path[1].name}" if len(path) > 1 else "it"
    return unclosed(name, cursor.text[start : cursor.pos], subject)


def read_calls(cursor: Cursor, tools: Tools) -> list[Call]:
    calls = []
    while head := cursor.take(_INVOKE):
        calls.append(_read_one(cursor, tools, head[1], head.start()))
        if calls[-1].arguments is None:
            break
    return calls or [nameless(cursor)]
