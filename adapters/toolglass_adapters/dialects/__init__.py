"""Tool calls written as text. A new dialect is an entry in `families`, and a reader if its shape is new."""

from toolglass_adapters.dialects.base import Dialect
from toolglass_adapters.dialects.registry import BY_NAME, DIALECTS, register
from toolglass_adapters.dialects.scan import (
    Reading,
    Scanner,
    Span,
    beside,
    is_call_marker,
    read_text,
    without_reasoning,
)

__all__ = [
    "BY_NAME",
    "DIALECTS",
    "Dialect",
    "Reading",
    "Scanner",
    "Span",
    "beside",
    "is_call_marker",
    "read_text",
    "register",
    "without_reasoning",
]
