"""Readers for calls in Python syntax. Values are parsed as literals; nothing is ever evaluated."""

import ast
import math
import re
import warnings
from typing import Any

import regex

from toolglass_adapters.dialects.base import GAP, NAME, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.jsonio import JsonObject

CALL_START = rf"(?:\[{GAP})?{NAME}\("

# Whatever may stand between two brackets or commas.
_RUN = regex.compile(
    r"""(?:[^()\[\]{},"']++|"{3}(?:[^"\\]++|\\.|"(?!""))*+"{3}|'{3}(?:[^'\\]++|\\.|'(?!''))*+'{3}"""
    r"""|(?!"{3})"(?:[^"\\]++|\\.)*+"|(?!'{3})'(?:[^'\\]++|\\.)*+')*+""",
    regex.S,
)
_KEYWORD = re.compile(r"\s*([\w\-]+)\s*=(?!=)(.*)", re.S)
_JSON_NAMES = {"true": True, "false": False, "null": None}


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | None as value):
            return value
        case ast.Constant(value=float() as value) if math.isfinite(value):
            return value
        case ast.Name(id=name) if name in _JSON_NAMES:
            return _JSON_NAMES[name]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=ast.Constant(value=int() | float())):
            return _literal(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            names = [_literal(key) for key in keys]
            if all(isinstance(name, str) for name in names):
                return dict(zip(names, map(_literal, values), strict=True))
    raise ValueError


def literal(source: str) -> Any:
    """The JSON value that a Python literal stands for. Raises ValueError for any other expression."""
    try:
        with warnings.catch_warnings(action="ignore"):  # models write escapes such as "\d"
            return _literal(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError from error


def _split_arguments(cursor: Cursor) -> list[str] | None:
    """The text of each argument, up to the closing parenthesis. None if that never comes."""
    text, start, depth, parts = cursor.text, cursor.pos, 1, []
    while True:
        run = _RUN.match(text, cursor.pos)
        assert run is not None
        mark = text[run.end() : run.end() + 1]
        if mark in ("", '"', "'"):
            cursor.run_out()
            return None
        cursor.pos = run.end() + 1
        depth += (mark in "([{") - (mark in ")]}")
        if depth == 0 or (depth == 1 and mark == ","):
            parts.append(text[start : run.end()])
            start = cursor.pos
        if depth == 0:
            return parts if parts[-1].strip() else parts[:-1]


def _read_call(cursor: Cursor, name: str) -> Call:
    start = cursor.pos
    parts = _split_arguments(cursor)
    raw = f"{name}({cursor.text[start : cursor.pos]}"
    if parts is None:
        return broken(name, raw, "the call is never closed")
    arguments: JsonObject = {}
    for part in parts:
        if not (keyword := _KEYWORD.match(part)):
            return broken(name, raw, "an argument has no name")
        try:
            arguments[keyword[1]] = literal(keyword[2])
        except ValueError:
            return broken(name, raw, f"the value of {keyword[1]} is not a literal")
    return parsed(name, arguments)


def read_calls(cursor: Cursor, _tools: Tools) -> list[Call]:
    """Calls in a list, or one after another."""
    bracketed = cursor.take(rf"{GAP}\[")
    calls: list[Call] = []
    while head := cursor.take(rf"{GAP}(?:[,;]{GAP})?({NAME})\("):
        calls.append(_read_call(cursor, head[1]))
    if bracketed and calls and not cursor.take(rf"{GAP}(?:,{GAP})?\]") and calls[-1].arguments is not None:
        calls[-1] = broken(calls[-1].name, calls[-1].raw, "the list of calls is never closed")
    return calls


def read_whole_reply(cursor: Cursor, tools: Tools) -> list[Call]:
    """Without a marker, calls must be all that the reply says, and not just any line of Python."""
    if not cursor.peek(rf"{GAP}\[{GAP}{NAME}\(") and not cursor.sees([f"{name}(" for name in tools]):
        return []
    calls = read_calls(cursor, tools)
    if not cursor.at_end():
        return []
    if any(call.name in tools for call in calls) or all(call.arguments for call in calls):
        return calls
    return []


def read_printed(cursor: Cursor, tools: Tools) -> list[Call]:
    """Calls that may each be wrapped in `print(…)`, and be methods of `default_api`."""
    calls: list[Call] = []
    while cursor.peek(GAP + CALL_START):
        printed = cursor.take(rf"{GAP}print\((?={GAP}{NAME}\()")
        head = cursor.take(rf"{GAP}(?:default_api\.)?({NAME})\(")
        calls += [_read_call(cursor, head[1])] if head else read_calls(cursor, tools)
        if printed:
            cursor.take(rf"{GAP}\)")
    return calls
