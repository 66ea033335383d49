"""Dialects after GLM's: a bare name, and then a tag for each key and one for its value."""

from dataclasses import replace

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Reader, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.families.shapes import in_group, maybe
from toolglass_adapters.dialects.json_calls import OBJECT_OR_ARRAY, closed_by
from toolglass_adapters.dialects.xml_calls import KEY, Tags
from toolglass_adapters.model.turn import Call

_SUFFIX = r":[\w.\-]{1,32}+"  # each of Hunyuan's checkpoints may put its own on every tag
_ANY_SUFFIX = f"(?:{_SUFFIX})?"
_IFM = r"ifm\|"
# A type that is none of JSON's, such as `any` or a union, leaves the choice to the schema.
_IFM_TYPE = (
    rf"<{_IFM}arg_type>(?:(string|integer|number|boolean|array|object|null)|[^<]{{0,128}}+)</{_IFM}arg_type>"
)


def _pairs(key: str, value: str, after_name: str = "", after_key: str = "") -> Tags:
    return Tags(
        f"({NAME}){after_name}", f"<{key}>({KEY})</{key}>{GAP}{after_key}<{value}>", f"</{value}>", ""
    )


def _if_a_call(tags: Tags) -> Reader:
    """A bare word in tags is a call only if it is a tool."""
    return lambda cursor, tools: [
        call for call in tags.read(cursor, tools) if call.arguments != {} or call.name in tools
    ]


def _alone(wrapper: str, after_name: str, tags: Tags) -> Form:
    return Form(
        f"<{wrapper}>", f"{GAP}{NAME}{GAP}(?:{after_name})", closed_by(f"</{wrapper}>", _if_a_call(tags))
    )


def _grouped(opens: str, wrapper: str, payload: str, read: Reader, closes: str) -> Form:
    def read_one(cursor: Cursor, tools: Tools) -> list[Call]:
        cursor.take(f"<{wrapper}>")
        return read(cursor, tools)

    return in_group(opens, f"<{wrapper}>{GAP}{payload}", closed_by(f"</{wrapper}>", read_one), closes)


def _hunyuan(opens: str, suffix: str, after_name: str) -> Form:
    tags = _pairs(f"arg_key{_ANY_SUFFIX}", f"arg_value{_ANY_SUFFIX}", maybe(f"{GAP}<tool_sep{_ANY_SUFFIX}>"))
    payload = f"{NAME}{GAP}(?:{after_name}){_ANY_SUFFIX}>"
    return _grouped(opens, f"tool_call{suffix}", payload, tags.read, f"</tool_calls{_ANY_SUFFIX}>")


def _ifm(payload: str, read: Reader) -> Form:
    return _grouped(maybe(f"<{_IFM}tool_calls>"), f"{_IFM}tool_call", payload, read, f"</{_IFM}tool_calls>")


_GLM = _pairs("arg_key", "arg_value")
_XING = replace(_pairs("param_key", "param_value"), meaning=str.strip)
_K2 = replace(_pairs(f"{_IFM}arg_key", f"{_IFM}arg_value", after_key=maybe(_IFM_TYPE)), string_mark="string")
_HUNYUAN_OPENS = maybe(f"<tool_calls{_ANY_SUFFIX}>")

DIALECTS = [
    Dialect("glm", "GLM", (_alone("tool_call", "<arg_key>|</tool_call>", _GLM),)),
    Dialect("iquest", "IQuest", (_alone("iquest_tool_call", "<arg_key>|</iquest_tool_call>", _GLM),)),
    Dialect("xing4", "Xing4", (_alone("tool_call", "<param_key>", _XING),)),
    Dialect("hunyuan_v3", "Hunyuan V3", (_hunyuan(_HUNYUAN_OPENS, _ANY_SUFFIX, "<tool_sep"),)),
    # Only a suffix or the outer wrapper tells it from GLM.
    Dialect(
        "hunyuan_v4",
        "Hunyuan V4",
        (
            _hunyuan(_HUNYUAN_OPENS, _SUFFIX, "<arg_key|</tool_call"),
            _hunyuan(f"<tool_calls>{GAP}", "", "<arg_key|</tool_call"),
        ),
    ),
    Dialect(
        "k2_horizon",
        "K2 Horizon",
        (
            _ifm(f"{NAME}{GAP}<(?:{_IFM}arg_key|/{_IFM}tool_call)>", _K2.read),
            _ifm(OBJECT_OR_ARRAY, json_calls.read_calls),
        ),
    ),
]
