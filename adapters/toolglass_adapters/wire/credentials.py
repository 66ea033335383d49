"""Masks credentials in headers and query strings, and their echoes, before anything is written down."""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote

from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.headers import Headers

MASK = "[masked]"
_SECRET_NAME = re.compile(
    r"auth|cookie|credential|jwt|key|pass|pwd|secret|sig|token(?!s)|^code$|socket-protocol", re.I
)
_SECRET_VALUES = ("Bearer ", "bearer ", "Basic ", "sk-")
_HARMLESS = frozenset({"idempotency-key", "www-authenticate"})
_IN_A_URL = re.compile(r"(?<=[?#])[^\s#>]+|(?<=://)[^\s/@]+(?=@)")
_AN_API_KEY = re.compile(r"(?<![A-Za-z0-9])sk-[\w-]{16,}")
_PLACEHOLDERS = re.compile(r"(?i)ollama|lm-studio|openai|unused|.*(?:needed|required|placeholder)")
_A_CREDENTIAL = re.compile(r"(?:authorization|key|token|secret|password)$")
_SHORTEST = 6


@lru_cache(maxsize=1024)
def _is_secret(name: str) -> bool:
    return name not in _HARMLESS and _SECRET_NAME.search(name) is not None


def _masked_within(value: str) -> str:
    """A value can hold a URL, as `Referer` does, and that a key."""
    if "?" in value or "@" in value or "#" in value:
        value = _IN_A_URL.sub(_masked_part_of_url, value)
    return _AN_API_KEY.sub(MASK, value) if "sk-" in value else value


def _masked_part_of_url(found: re.Match[str]) -> str:
    is_login = found.string[found.start() - 1] == "/"
    return MASK if is_login else mask_query(found[0], is_nested=True)


def is_credential(name: str, value: str) -> bool:
    """For a header, or a field of a query. The name must be in lower case."""
    return _is_secret(name) or value.startswith(_SECRET_VALUES)


def mask_headers(headers: Iterable[tuple[str, str]]) -> Headers:
    """The headers, with credentials masked. Names must be in lower case."""
    return [(name, MASK if is_credential(name, value) else _masked_within(value)) for name, value in headers]


def mask_query(query: str, *, is_nested: bool = False) -> str:
    """In a URL that is itself nested, a further one is masked if it so much as names a secret."""

    def is_secret(name: str, value: str) -> bool:
        if is_nested:
            return _is_secret(name) or "sk-" in value or ("=" in value and bool(_SECRET_NAME.search(value)))
        return _is_secret(name) or _masked_within(value) != value

    pairs = (pair.partition("=") for pair in query.split("&"))
    return "&".join(
        name + equals + (MASK if value and is_secret(unquote(name), unquote(value)) else value)
        for name, equals, value in pairs
    )


def secrets_in(headers: Iterable[tuple[str, str]], query: str = "") -> set[str]:
    """A request's credentials. The short words that stand in for a key at a local server are none."""
    found = {value for name, value in parse_qsl(query) if _is_secret(name)}
    for name, value in headers:
        if _A_CREDENTIAL.search(name) and name not in _HARMLESS:
            found.add(credential := value.rpartition(" ")[2])
            if value.startswith("Basic "):
                with suppress(ValueError):
                    found.add(b64decode(credential).decode().partition(":")[2])
    return {
        one for one in found if len(one) >= _SHORTEST and one != MASK and not _PLACEHOLDERS.fullmatch(one)
    }


def without_echoes(secrets: Iterable[str], headers: Headers, body: bytes) -> tuple[Headers, bytes] | None:
    """A reply with the secrets masked, or None if it has none. A body that had one is left uncompressed."""
    forms = {
        form
        for one in secrets
        for form in (one, one.replace("/", "\\/"), quote(one, safe="", errors="replace"))
    }
    if not forms:
        return None
    echo = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    masked = [(name, re.sub(echo, MASK, value)) for name, value in headers]
    plain = body
    with suppress(UndecodableError):
        plain = decode_body(body, headers)
    clean, echoes = re.subn(echo.encode(errors="replace"), MASK.encode(), plain)
    if echoes:
        return [pair for pair in masked if pair[0] not in ("content-encoding", "content-length")], clean
    return None if masked == headers else (masked, body)
