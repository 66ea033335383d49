"""Values that people type, in a flag or in a URL. Each error names where it was given."""

import re
from datetime import datetime

from toolglass.errors import ToolglassError
from toolglass.util import clock

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LATEST_US = 16**13


def age_us(text: str) -> int | None:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    return int(float(found[1]) * _UNITS[found[2]] * 1e6) if found else None


def moment_us(when: str | None, option: str = "--since") -> int | None:
    """An ISO time with no offset is UTC, like every time that Toolglass stores."""
    if when is None:
        return None
    if (age := age_us(when)) is not None:
        return max(0, clock.now_us() - age)
    try:
        return min(max(0, clock.to_us(datetime.fromisoformat(when.strip()))), _LATEST_US)
    except (ValueError, OverflowError):
        raise ToolglassError(
            f"{option} {when!r} is neither an age such as 30m, 12h or 7d, nor a date such as 2026-03-01"
        ) from None


def keys(by: str) -> list[str]:
    return list(dict.fromkeys(by.replace(",", " ").split()))


def share(text: str, option: str) -> float:
    """From 0 to 1, given as such or as a percentage."""
    try:
        value = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ToolglassError(f"{option} {text!r} is not a share from 0 to 1, or a percentage such as 5%")
    return value


def margin(text: str, option: str = "--margin") -> float:
    if (value := share(text, option)) == 1:
        raise ToolglassError(f"{option} must be below 1; for one point, give 1% or 0.01")
    return value
