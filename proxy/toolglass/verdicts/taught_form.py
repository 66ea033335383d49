"""Whether a model wrote its call in the form that its prompt teaches."""

import re

from toolglass_adapters import dialects
from toolglass_adapters.dialects.reading import examples_in

_MARKER = re.compile(r"<[^<>=\s]{1,40}[>=]?|\[[A-Z_]{3,40}\]")


def _opener(block: str) -> str:
    return found[0] if (found := _MARKER.match(block.lstrip())) else ""


def strays(block: str, dialect: str | None, prompt: str) -> bool:
    """Whether the prompt shows how to write a call, and this block of calls is written otherwise."""
    opener = _opener(block)
    examples = [one for one in examples_in(prompt) if dialects.BY_NAME[one[0].dialect or ""].marked]
    alike = [(call, text) for call, text in examples if call.dialect == dialect or _opener(text) == opener]
    if not alike:
        return bool(examples) and not (opener and opener in prompt)
    # An example with placeholders does not parse, and can pass for another dialect. Its markers still tell.
    has_markers = all(marker in prompt for marker in _MARKER.findall(block)[:2])
    return not any(
        _opener(text) == opener and (call.dialect == dialect or (call.arguments is None and has_markers))
        for call, text in alike
    )
