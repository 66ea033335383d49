"""JSON as it occurs on the wire: read strictly, and never trusted to have the expected shape."""

import json
from typing import Any, NoReturn, TypeAlias

import orjson

JsonObject: TypeAlias = dict[str, Any]


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def loads(data: bytes | str) -> Any:
    """Parse JSON, or raise ValueError. Lone surrogates are legal JSON, though orjson refuses them."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        text = data.decode("utf-8-sig", "replace") if isinstance(data, bytes) else data
    try:
        return json.loads(text, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("nested too deeply") from None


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


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    """A count that fits any SQL integer column, or None."""
    return value if type(value) is int and 0 <= value < 2**31 else None
