"""Mends what HTTP allows in a reply's head and aiohttp's parser refuses. Pure."""

import re

_END = re.compile(rb"\r?\n\r?\n")
_LENGTH = re.compile(rb"\r?\ncontent-length:([^\r\n]*)", re.I)
_CHUNKED = re.compile(rb"\ntransfer-encoding:[^\r\n]*chunked", re.I)


def head_end(data: bytes) -> int | None:
    """Where a head ends, or None if more of it is to come."""
    return found.end() if (found := _END.search(data)) else None


def with_one_length(head: bytes) -> bytes:
    """A length that is repeated is given once, and one beside chunks not at all (RFC 9112, section 6.3)."""
    lengths = [one.strip() for found in _LENGTH.findall(head) for one in found.split(b",")]
    if lengths and _CHUNKED.search(head):
        return _LENGTH.sub(b"", head)
    if len(lengths) > 1 and len(set(lengths)) == 1:
        return _LENGTH.sub(b"", head).replace(b"\n", b"\ncontent-length: %s\r\n" % lengths[0], 1)
    return head
