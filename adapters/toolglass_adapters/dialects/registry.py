"""Every dialect, as data. Where two forms start at the same place, the earlier one wins."""

from re import escape

from toolglass_adapters.dialects import json_calls, pythonic
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Reader, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.json_calls import CALL_LIKE, closed_by
from toolglass_adapters.turn import Call


def _json(marker: str, closer: str = "") -> Form:
    return json_calls.wrapped(escape(marker), escape(closer))


def _python(marker: str, closer: str) -> Form:
    return Form(escape(marker), GAP + pythonic.CALL_START, closed_by(escape(closer), pythonic.read_calls))


def _name_then_json(head: str) -> Reader:
    """`head` has one group, the tool's name, and the arguments follow it."""

    def read(cursor: Cursor, _tools: Tools) -> list[Call]:
        found = cursor.take(head)
        return [json_calls.read_arguments(cursor, found[1])] if found else []

    return read


_MISTRAL_HEAD = rf"{GAP}({NAME})(?:\[CALL_ID\]\w{{1,64}}+)?(?:\[ARGS\]|(?={GAP}\{{))"

PYTHONIC = Dialect(
    "pythonic", "pythonic", (_python("<|python_start|>", "<|python_end|>"),), "pythonic", "pythonic"
)

DIALECTS = (
    Dialect("hermes", "Hermes", (_json("<tool_call>", "</tool_call>"),), "hermes", "qwen25"),
    Dialect("llama3_json", "Llama 3 JSON", (_json("<|python_tag|>"),), "llama3_json", "llama3"),
    PYTHONIC,
    Dialect("mistral", "Mistral", (_json("[TOOL_CALLS]"),), "mistral", "mistral"),
    Dialect(
        "mistral_v11",
        "Mistral v11",
        (Form(escape("[TOOL_CALLS]"), _MISTRAL_HEAD, _name_then_json(_MISTRAL_HEAD)),),
        "mistral",
        "mistral",
    ),
    Dialect(
        "fenced_json",
        "fenced JSON",
        (Form(r"```\w{0,16}+", GAP + CALL_LIKE, json_calls.read_fenced),),
        marked=False,
    ),
    Dialect("xlam", "JSON array", vllm="xlam", marked=False),
    Dialect("bare_json", "bare JSON", (Form("", CALL_LIKE, json_calls.read_unmarked),), marked=False),
)

BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
