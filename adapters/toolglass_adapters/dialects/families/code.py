"""Dialects that write a call as code: Python's, or Gemma's own."""

from re import escape

from toolglass_adapters.dialects import gemma_calls, pythonic
from toolglass_adapters.dialects.base import GAP, Dialect, Form, Reader
from toolglass_adapters.dialects.json_calls import closed_by


def _python(marker: str, closer: str, read: Reader = pythonic.read_calls) -> Form:
    return Form(escape(marker), GAP + pythonic.CALL_START, closed_by(escape(closer), read))


def _gemma(marker: str, quote: str, closer: str) -> Form:
    return Form(escape(marker), gemma_calls.HEAD, closed_by(escape(closer), gemma_calls.reader(quote)))


PYTHONIC = Dialect("pythonic", "pythonic")
"""It has no marker to search for: its calls are the whole reply."""

DIALECTS = [
    PYTHONIC,
    Dialect("llama4_pythonic", "Llama 4 pythonic", (_python("<|python_start|>", "<|python_end|>"),)),
    Dialect("lfm2", "LFM2", (_python("<|tool_call_start|>", "<|tool_call_end|>"),)),
    Dialect("olmo3", "OLMo 3", (_python("<function_calls>", "</function_calls>"),)),
    Dialect(
        "functiongemma",
        "FunctionGemma",
        (_gemma("<start_function_call>", "<escape>", "<end_function_call>"),),
    ),
    Dialect("gemma4", "Gemma 4", (_gemma("<|tool_call>", '<|"|>', "<tool_call|>"),)),
    Dialect("gemma_tool_code", "Gemma tool_code", (_python("```tool_code", "```", pythonic.read_printed),)),
]
