"""Masks credentials in headers and query strings, before anything is written down."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from toolglass_adapters.wire.headers import Headers

MASK = "[masked]"
_SECRET_NAME = re.compile(r"auth|cookie|credential|jwt|key|pass|pwd|secret|sig|token(?!s)|^code$", re.I)
_SECRET_VALUES = ("Bearer ", "bearer ", "Basic ", "sk-")
_HARMLESS = frozenset({"idempotency-key", "www-authenticate"})


@lru_cache(maxsize=1024)
def _is_secret(name: str) -> bool:
    return name not in _HARMLESS and _SECRET_NAME.search(name) is not None


def mask_headers(headers: Iterable[tuple[str, str]]) -> Headers:
    """The headers, with credentials masked. Names must be in lower case."""
    return [
        (name, MASK if _is_secret(name) or value.startswith(_SECRET_VALUES) else value)
        for name, value in headers
    ]


def mask_query(query: str) -> str:
    pairs = (pair.partition("=") for pair in query.split("&"))
    return "&".join(
        name + equals + (MASK if value and _is_secret(unquote(name)) else value)
        for name, equals, value in pairs
    )
