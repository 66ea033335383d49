"""Dialects that write the tool's name among markers, and then its arguments as JSON."""

from re import escape

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.families.shapes import in_group, maybe
from toolglass_adapters.dialects.json_calls import closed_by
from toolglass_adapters.model.turn import Call

_DEEPSEEK = {"opens": "<｜tool▁calls▁begin｜>", "closes": "<｜tool▁calls▁end｜>"}
_HARMONY = (
    r"(?:(?:<\|start\|>)?assistant(?:<\|channel\|>)?(?:commentary|analysis)?"
    r"|<\|channel\|>(?:commentary|analysis)|commentary)"
    rf" to=(?:functions\.)?({NAME}) ?(?:<\|channel\|>\w{{1,16}}+)? ?(?:<\|constrain\|>)? ?(?:json|code)?"
    rf"(?:<\|message\|>|(?={GAP}\{{))"
)


def _named(head: str, closer: str = "", opens: str = "", closes: str = "") -> Form:
    """`head` holds the name, and JSON arguments follow. Several may stand between `opens` and `closes`."""

    def read_one(cursor: Cursor, _tools: Tools) -> list[Call]:
        found = cursor.take(head)
        return [json_calls.read_arguments(cursor, found[1])] if found else []

    read = closed_by(closer, read_one)
    return in_group(maybe(escape(opens)), head, read, escape(closes)) if opens else Form("", head, read)


def _plamo(*tags: str) -> str:
    return GAP.join(rf"<\|plamo:{tag}:plamo\|>" for tag in tags)


DIALECTS = [
    Dialect(
        "function_tag",
        "Llama function tag",
        (_named(rf"<function=({NAME})>(?={GAP}\{{)", "</function>", "<tool_call>", "</tool_call>"),),
    ),
    Dialect(
        "mistral_v11",
        "Mistral v11",
        (_named(rf"\[TOOL_CALLS\]{GAP}({NAME})(?:\[CALL_ID\]\w{{1,64}}+)?(?:\[ARGS\]|(?={GAP}\{{))"),),
    ),
    Dialect(
        "deepseek_v3",
        "DeepSeek V3",
        (
            _named(
                rf"<｜tool▁call▁begin｜>function<｜tool▁sep｜>({NAME})(?:{GAP}```(?:json)?)?",
                rf"(?:```{GAP})?(?:<｜tool▁call▁end｜>)?",
                **_DEEPSEEK,
            ),
        ),
    ),
    Dialect(
        "deepseek_v31",
        "DeepSeek V3.1",
        (_named(rf"<｜tool▁call▁begin｜>({NAME})<｜tool▁sep｜>", "<｜tool▁call▁end｜>", **_DEEPSEEK),),
    ),
    Dialect(
        "kimi_k2",
        "Kimi K2",
        (
            _named(
                rf"<\|tool_call_begin\|>{GAP}(?:functions\.)?({NAME})(?::\d{{1,6}})?{GAP}<\|tool_call_argument_begin\|>",
                r"<\|tool_call_end\|>",
                "<|tool_calls_section_begin|>",
                "<|tool_calls_section_end|>",
            ),
        ),
    ),
    Dialect("harmony", "Harmony", (_named(_HARMONY, r"<\|call\|>"),)),
    Dialect(
        "plamo3",
        "PLaMo 3",
        (
            _named(
                _plamo("begin_tool_request", "begin_tool_name")
                + f"{GAP}({NAME}){GAP}"
                + _plamo("end_tool_name", "begin_tool_arguments")
                + r"(?:<\|plamo:constrain\|>json)?(?:<\|plamo:msg\|>)?",
                maybe(_plamo("end_tool_arguments")) + f"(?:{_plamo('end_tool_request')})?",
                "<|plamo:begin_tool_requests:plamo|>",
                "<|plamo:end_tool_requests:plamo|>",
            ),
        ),
    ),
]
