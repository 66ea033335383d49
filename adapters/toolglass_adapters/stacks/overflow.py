"""Reads the sizes out of an error that says that a prompt does not fit."""

import re
from typing import NamedTuple

_NUMBER = r"(\d{1,3}(?:,\d{3})+|\d{2,9})"
_CONTEXT = re.compile(
    rf"(?i)(?:context (?:length|size|window)|allowed length|model length|n_ctx|max_model_len"
    rf"|max_total_tokens)\W{{1,3}}"
    rf"(?:(?:is|of) (?:only )?)?{_NUMBER}|{_NUMBER} maximum"
)
_TOKENS = re.compile(
    rf"(?i){_NUMBER} (?:\w+ )?tokens|"
    rf"(?:total of|requested|n_prompt_tokens|n_keep|prompt \(?length|max_tokens=)"
    rf"\W{{0,3}}{_NUMBER}"
)


class Sizes(NamedTuple):
    needed: int | None
    context: int | None


def _number(found: re.Match[str]) -> int:
    return int((found[1] or found[2]).replace(",", ""))


def sizes_in(message: str) -> Sizes:
    head = message[:2000]
    context = _number(found) if (found := _CONTEXT.search(head)) else None
    counts = {_number(found) for found in _TOKENS.finditer(head)} - {context}
    # The prompt and the room for the reply may each fit, and only their sum be too much.
    needed = next((size for size in (max(counts, default=0), sum(counts)) if size > (context or 0)), None)
    return Sizes(needed, context)
