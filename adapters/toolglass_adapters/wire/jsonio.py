"""JSON as it occurs on the wire: read strictly, and never trusted to have the expected shape."""

import json
import math
from typing import Any, NoReturn, TypeAlias

import orjson

JsonObject: TypeAlias = dict[str, Any]
_AS_SHAPES = bytes(48 if 48 <= byte <= 57 else 32 if byte in b":,[- \t\r\n" else 46 for byte in range(256))
"""Turns a digit into `0`, what can come before a number into a space, and all else into a dot."""
_HUGE_INTEGER = b" " + b"0" * 19
MAX_DEPTH = 256
"""Whatever has been read can then be walked and written again, on any version of Python."""
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class TooDeepError(ValueError):
    """The text is nested too deeply to be read. It may well be JSON."""


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _finite(text: str) -> float:
    return value if math.isfinite(value := float(text)) else _refuse(text)


def _within_depth(value: Any) -> Any:
    try:
        orjson.dumps(value)  # far quicker than a walk, and it gives up just short of the limit
    except TypeError:
        level = [value]
    else:
        return value
    for _ in range(MAX_DEPTH):
        inner = (
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        )
        level = [part for parts in inner for part in parts if isinstance(part, dict | list)]
    if level:
        raise TooDeepError(TOO_DEEP)
    return value


def _loads_slowly(text: str) -> Any:
    """Keeps integers of any size, which orjson turns into floats."""
    try:
        return _within_depth(json.loads(text, parse_constant=_refuse, parse_float=_finite))
    except RecursionError:
        if text.count("[") + text.count("{") > text.count("]") + text.count("}") + MAX_DEPTH:
            raise ValueError("its brackets are never closed") from None
        raise TooDeepError(TOO_DEEP) from None


def may_have_a_huge_integer(data: bytes | str) -> bool:
    """A regular expression would take longer than the parsing."""
    spelled = data if isinstance(data, bytes) else data.encode(errors="replace")
    return _HUGE_INTEGER in b" " + spelled.translate(_AS_SHAPES)


def loads(data: bytes | str) -> Any:
    """Parses JSON, with every digit of its integers, or raises ValueError."""
    if not may_have_a_huge_integer(data):
        try:
            value = orjson.loads(data)
            return value if len(data) <= 2 * MAX_DEPTH else _within_depth(value)
        except orjson.JSONDecodeError:  # it also refuses lone surrogates, which are legal
            pass
    return _loads_slowly(data.decode("utf-8-sig", "replace") if isinstance(data, bytes) else data)


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact JSON. The standard library takes over for lone surrogates and huge integers."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else 0)
    except TypeError:
        return json.dumps(value, separators=(",", ":"), sort_keys=sort_keys).encode()


def load_object(data: bytes | str) -> JsonObject | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        value = loads(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def load_part(data: bytes) -> JsonObject | None:
    """Like `load_object`, but quicker, for a part of a text that is known to have no huge integer."""
    if len(data) <= 2 * MAX_DEPTH:
        try:
            return value if isinstance(value := orjson.loads(data), dict) else None
        except orjson.JSONDecodeError:
            pass
    return load_object(data)


def load_as_python_does(data: bytes) -> JsonObject | None:
    """Like `load_object`, with null for `NaN` and `Infinity`, which Python's clients and servers allow."""
    try:
        value = _within_depth(json.loads(data, parse_constant=lambda _name: None))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def is_too_deep(data: bytes) -> bool:
    try:
        loads(data)
    except ValueError as error:
        return isinstance(error, TooDeepError)
    return False


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    """A count that fits any SQL integer column, or None."""
    return value if type(value) is int and 0 <= value < 2**31 else None


def as_ms(value: object, units_per_ms: int = 1) -> float | None:
    """A duration in milliseconds, or None."""
    if isinstance(value, int | float) and 0 <= value < 1e12 * units_per_ms:
        return value / units_per_ms
    return None


def merged(base: JsonObject, over: JsonObject) -> JsonObject:
    """One object over another, and so on for the objects in both."""
    both = (key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict))
    return {**base, **over, **{key: merged(base[key], over[key]) for key in both}}
