"""Dialects with markers around JSON that holds both the name and the arguments."""

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Tools, broken
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.families.shapes import array_after, json_after, maybe
from toolglass_adapters.dialects.json_calls import OBJECT_OR_ARRAY, closed_by
from toolglass_adapters.model.turn import Call


def _not_json(cursor: Cursor, _tools: Tools) -> list[Call]:
    found = cursor.take(rf"{GAP}({NAME})")
    return [broken(found[1], found[0], "what is inside the tags is not JSON")] if found else []


DIALECTS = [
    Dialect(
        "hermes",
        "Hermes",
        (
            Form("<tool_call>", GAP + r"\{", json_after("<tool_call>", "</tool_call>").read),
            Form("<tool_call>", rf"{GAP}{NAME}(?:\(|{GAP}\{{)", _not_json),
        ),
    ),
    Dialect("llama3_json", "Llama 3 JSON", (json_after("<|python_tag|>"),)),
    Dialect("mistral", "Mistral", (json_after("[TOOL_CALLS]"),)),
    Dialect("granite", "Granite", (json_after("<|tool_call|>"),)),
    Dialect("granite_31", "Granite 3.1", (array_after("<tool_call>", "</tool_call>"),)),
    Dialect("granite_20b", "Granite 20B", (json_after("<function_call>", "</function_call>"),)),
    Dialect(
        "phi4_mini",
        "Phi-4 mini",
        (Form("functools", rf"\[{GAP}\{{", json_calls.read_calls),),
    ),
    Dialect(
        "command_r",
        "Command R",
        (
            json_after("<|START_ACTION|>", "<|END_ACTION|>"),
            Form(
                rf"Action:{GAP}```(?:json)?",
                rf'{GAP}\[{GAP}\{{{GAP}"tool_name"',
                closed_by("```", json_calls.read_calls),
            ),
        ),
    ),
    Dialect(
        "internlm",
        "InternLM",
        (json_calls.wrapped(r"<\|action_start\|> ?<\|plugin\|>", r"<\|action_end\|>"),),
    ),
    Dialect(
        "apertus",
        "Apertus",
        (
            Form(
                r"<\|tools_prefix\|>",
                GAP + OBJECT_OR_ARRAY,
                closed_by(r"<\|tools_suffix\|>", json_calls.read_keyed),
            ),
        ),
    ),
    Dialect("longcat", "LongCat", (json_after("<longcat_tool_call>", "</longcat_tool_call>"),)),
    Dialect("lfm2_json", "LFM2 JSON", (json_after("<|tool_call_start|>", "<|tool_call_end|>"),)),
    Dialect(
        "gigachat3",
        "GigaChat 3",
        (
            json_after("<|function_call|>", "</s>"),
            json_calls.wrapped(maybe(r"<\|message_sep\|>") + r"function call<\|role_sep\|>", "</s>"),
        ),
    ),
    Dialect(
        "inkling",
        "Inkling",
        (
            json_calls.wrapped(
                rf"(?:<\|message_model\|>(?:{NAME})?)?<\|content_invoke_tool_json\|>",
                r"(?:<\|end_message\|>|<\|content_model_end_sampling\|>){1,2}",
            ),
        ),
    ),
    Dialect("ergo", "Ergo", (json_after("<ctrl3>", "<ctrl4>"),)),
]
