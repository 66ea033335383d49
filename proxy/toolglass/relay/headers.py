"""Which headers cross the relay (RFC 9110, section 7.6.1). Pure. Names are in lower case."""

from collections.abc import Iterable
from typing import TypeAlias

from toolglass.relay import labels
from toolglass_adapters.wire.headers import DESCRIBE_BODY, Headers

RawHeaders: TypeAlias = list[tuple[bytes, bytes]]

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
# Host is the upstream's own, and the server here has already answered Expect.
_NOT_UPSTREAM = _HOP_BY_HOP | {b"host", b"expect", b"x-toolglass-key", *labels.HEADERS}
_DESCRIBE_BODY = frozenset(map(str.encode, DESCRIBE_BODY))


def _end_to_end(headers: RawHeaders, dropped: frozenset[bytes]) -> RawHeaders:
    for name, value in headers:
        if name == b"connection":
            dropped = dropped.union(token.strip() for token in value.lower().split(b","))
    return [pair for pair in headers if pair[0] not in dropped]


def as_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def decoded(headers: RawHeaders) -> Headers:
    return [(name.decode("latin-1"), as_text(value)) for name, value in headers]


def for_upstream(headers: RawHeaders) -> Headers:
    return decoded(_end_to_end(headers, _NOT_UPSTREAM))


def for_harness(status: int, headers: Iterable[tuple[bytes, bytes]]) -> RawHeaders:
    # These have no body, and the server here would wait for the length that they declare.
    dropped = _HOP_BY_HOP | {b"content-length"} if status in (204, 304) else _HOP_BY_HOP
    return _end_to_end([(name.lower(), value) for name, value in headers], dropped)


def for_new_body(headers: RawHeaders, body: bytes | None = None) -> RawHeaders:
    """The headers without what described the old body. A stream's new length is not known."""
    kept = [pair for pair in headers if pair[0] not in _DESCRIBE_BODY]
    return kept if body is None else [*kept, (b"content-length", b"%d" % len(body))]
