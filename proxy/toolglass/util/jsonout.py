"""JSON as Toolglass prints and serves it."""

import json
import math
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import IO, Any

from toolglass.util import clock
from toolglass.util.text import inert_json


def plain(value: Any) -> Any:
    """The same JSON value whichever database it came from."""
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, datetime):
        return clock.iso(clock.to_us(value))
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return value if value is None or isinstance(value, str | int | float | list | dict) else str(value)


def as_json(value: Any, indent: int | None = 2) -> str:
    return inert_json(json.dumps(value, indent=indent, ensure_ascii=False, default=plain))


def write_lines(file: IO[bytes], records: Iterable[Any]) -> None:
    file.writelines(as_json(record, None).encode() + b"\n" for record in records)
