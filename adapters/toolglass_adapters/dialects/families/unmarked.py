"""Shapes that any model may fall into, so that they identify no family."""

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.families.shapes import array_after, json_after
from toolglass_adapters.dialects.json_calls import CALL_LIKE, OBJECT_OR_ARRAY, closed_by
from toolglass_adapters.model.turn import Call

_REACT = rf"[ \t]{{0,8}}({NAME}){GAP}Action Input:"


def _read_react(cursor: Cursor, tools: Tools) -> list[Call]:
    """`Action:` is also an ordinary word, so it needs a tool's name or JSON."""
    head = cursor.take(_REACT)
    assert head is not None
    call = json_calls.read_arguments(cursor, head[1])
    return [call] if call.raw or call.name in tools else []


DIALECTS = [
    Dialect(
        "hunyuan_a13b",
        "Hunyuan A13B",
        (array_after("<tool_calls>", "</tool_calls>"),),
        marked=False,
        is_trained=True,
    ),
    Dialect(
        "tagged_json",
        "tagged JSON",
        (
            Form("<tools>", GAP + OBJECT_OR_ARRAY, closed_by("</tools>", json_calls.read_unless_listed)),
            json_after("[TOOL_REQUEST]", "[END_TOOL_REQUEST]"),
            json_after("<tool_calls>", "</tool_calls>"),
        ),
        marked=False,
    ),
    Dialect("react", "ReAct", (Form("Action:", _REACT, _read_react),), marked=False),
    Dialect(
        "fenced_json",
        "fenced JSON",
        (Form(r"(?<!`)`{3,9}+\w{0,16}+", GAP + CALL_LIKE, json_calls.read_fenced),),
        marked=False,
    ),
    Dialect("xlam", "JSON array", marked=False),
    Dialect("bare_json", "bare JSON", (Form("", CALL_LIKE, json_calls.read_unmarked),), marked=False),
]
