"""Tool calls written as text. A new dialect is an entry in `families`, and a reader if its shape is new."""

from toolglass_adapters.dialects.base import Dialect
from toolglass_adapters.dialects.quoting import Doubt
from toolglass_adapters.dialects.reading import Reading, read_text, without_reasoning
from toolglass_adapters.dialects.registry import BY_NAME, DIALECTS, register
from toolglass_adapters.dialects.scan import Scanner, Span, is_call_marker

__all__ = [
    "BY_NAME",
    "DIALECTS",
    "Dialect",
    "Doubt",
    "Reading",
    "Scanner",
    "Span",
    "is_call_marker",
    "read_text",
    "register",
    "without_reasoning",
]
