"""Qwen Code."""

from toolglass_adapters.harnesses.base import Harness

QWEN_CODE = Harness(
    name="qwen-code",
    title="Qwen Code",
    error_forms=(
        r"params\S{0,200} must ",
        r"File [^\n]{1,300} has not been read in this session",
        r"(?:File path|Path) must be absolute",
    ),
    error_endings=(r"Exit Code: [1-9]\d*\nSignal: [^\n]*(?:\n[^\n]*){0,2}",),
)
