"""Values that people type: in a flag, in a URL or as an argument. Each error names its parameter."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import TypeAlias

from toolglass.errors import Option, ToolglassError
from toolglass.util import clock

When: TypeAlias = str | datetime | timedelta
"""A time, or an age. As text: `30m`, `12h`, `7d`, or an ISO date or time."""
OneOrMore: TypeAlias = str | Sequence[str]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LATEST_US = 16**13


def age_us(text: str) -> int | None:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    return int(float(found[1]) * _UNITS[found[2]] * 1e6) if found else None


def moment_us(when: When | None, option: str = "since") -> int | None:
    """A time in microseconds. One with no offset is UTC, like every time that Toolglass stores."""
    if when is None:
        return None
    text = str(when).strip()
    if text.lower() == "now":
        return clock.now_us()
    age = when // timedelta(microseconds=1) if isinstance(when, timedelta) else age_us(text)
    if age is not None:
        return max(0, clock.now_us() - age)
    try:
        return min(max(0, clock.to_us(datetime.fromisoformat(re.sub(r"(?i) *UTC$", "", text)))), _LATEST_US)
    except (ValueError, OverflowError):
        problem = f" {when!r} is neither an age such as 30m, 12h or 7d, nor a date such as 2026-03-01"
        raise ToolglassError(Option(option), problem) from None


def names(given: OneOrMore | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def keys(by: OneOrMore) -> list[str]:
    """The keys to group by. One text may hold several, with commas between them."""
    return list(dict.fromkeys(by.replace(",", " ").split() if isinstance(by, str) else by))


def share(given: float | str, *option: str | Option) -> float:
    """A number from 0 to 1, given as such or as a percentage."""
    text = str(given).strip()
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ToolglassError(*option, f" {given!r} is not a share from 0 to 1, or a percentage such as 5%")
    return value


def margin(given: float | str) -> float:
    if (value := share(given, Option("margin"))) == 1:
        raise ToolglassError(Option("margin"), " must be below 1; for one point, give 1% or 0.01")
    return value


def check_choice(given: str, choices: Collection[str], option: str) -> None:
    if given not in choices:
        raise ToolglassError(Option(option), f" {given!r} is not one of {', '.join(choices)}")


def check_range(given: int, least: int, most: int | None, option: str) -> None:
    if given < least or (most is not None and given > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise ToolglassError(Option(option), f" must be {allowed}")
