"""Every dialect. Where two forms start at the same place, the earlier one wins."""

from toolglass_adapters.dialects.base import Dialect
from toolglass_adapters.dialects.families import code, markup, named_json, pairs, unmarked, wrapped_json

OPENING_MARKS = "<[{`"
OPENING_WORDS = ("Action", "functools", "function call<", "assistant", "commentary", "to=", "]<]")
"""Every form starts with one of these marks or words, so text without them is passed over at once."""

PYTHONIC = code.PYTHONIC

DIALECTS = [
    *wrapped_json.DIALECTS,
    *markup.DIALECTS,
    *pairs.DIALECTS,
    *named_json.DIALECTS,
    *code.DIALECTS,
    *unmarked.DIALECTS,
]

BY_NAME = {dialect.name: dialect for dialect in DIALECTS}


def register(dialect: Dialect) -> None:
    """Adds a plug-in's dialect. It comes last, so it takes no text that a built-in one reads."""
    DIALECTS.append(dialect)
    BY_NAME[dialect.name] = dialect
