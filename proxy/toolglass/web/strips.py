"""An episode's strip: a sign for each attempt."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.wire.jsonio import JsonObject

LEGEND = (
    "✓ the harness got a valid call · ! its tool gave an error · T a call that stayed text · ¶ prose · "
    "✕ any other outcome · ≠ wrong against gold · ↻ the same call again · a hollow one was retried"
)
_AROUND = 30


class Sign(NamedTuple):
    symbol: str
    classes: str
    words: str


def _stayed_text(step: JsonObject) -> bool:
    return bool(step["outcome"] == Outcome.TEXT_CALL and not step["delivered"])


def _symbol(step: JsonObject) -> str:
    candidates = (
        ("T", _stayed_text(step)),
        ("≠", step["correct"] == 0 and not step["blame"]),
        ("!", step["tool_error"]),
        ("↻", step["repeated_call"]),
        ("✓", step["delivered"]),
        ("¶", step["outcome"] == Outcome.PROSE),
    )
    return next((symbol for symbol, holds in candidates if holds), "✕")


def sign_of(step: JsonObject) -> Sign:
    symbol = _symbol(step)
    looks = {
        "missed": symbol == "≠",
        "erred": symbol == "!" and not step["blame"],
        "retried": step["retried"],
        "prose": step["outcome"] == Outcome.PROSE,
    }
    remarks = {
        "it stayed text": _stayed_text(step),
        "retried": step["retried"],
        "a repeated call": step["repeated_call"],
        "its tool gave an error": step["tool_error"],
        "right against gold": step["correct"] == 1,
        "wrong against gold": step["correct"] == 0,
    }
    place = f"Turn {step['turn']}" + (f", attempt {step['attempt']}" if step["attempt"] > 1 else "")
    words = ", ".join([f"{place}: {step['outcome']}", *filter(remarks.get, remarks)])
    return Sign(symbol, " ".join([step["blame"] or "none", *filter(looks.get, looks)]), words)


class Window(NamedTuple):
    """The attempts around one, and how many are left out on each side."""

    attempts: Sequence[JsonObject]
    before: int
    after: int
    previous: JsonObject | None
    following: JsonObject | None


def window(attempts: Sequence[JsonObject], exchange_id: str) -> Window:
    place = next((number for number, one in enumerate(attempts) if one["id"] == exchange_id), 0)
    start, end = max(0, place - _AROUND), min(len(attempts), place + _AROUND + 1)
    previous = attempts[place - 1] if place else None
    following = attempts[place + 1] if place + 1 < len(attempts) else None
    return Window(attempts[start:end], start, len(attempts) - end, previous, following)
