"""Cuts bodies into content-addressed segments, so that resent history is stored once. Pure.

A request is cut where its messages start, which gives the same leaves on every turn. The list of leaves
would itself grow with each turn, so it is folded into a tree whose branches end where a hash says so:
appending a message then adds one path of the tree. A body's reference is its depth and its top hashes.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from zlib import crc32

HASH_SIZE = 16
_MIN_LEAF = 384  # below this, a row costs more than sharing saves
_MAX_JOINED = 2048
_REQUEST_LEAF = 16 * 2**10  # bounds what is stored again when a single message keeps growing
_REPLY_LEAF = 2**20
_FAN_OUT = 8
_MINUTE_US = 60 * 10**6


def _positions(body: bytes, mark: bytes) -> list[int]:
    found, at = [], body.find(mark)
    while at >= 0:
        found.append(at)
        at = body.find(mark, at + 1)
    return found


def _cuts(body: bytes) -> Iterator[int]:
    """Each cut depends only on the bytes just before it, so an edit early on moves few of them."""
    starts = _positions(body, b'"role"')
    if b'"messages"' not in body:  # calls and results are then items with no role
        starts = sorted(starts + _positions(body, b'"call_id"'))
    previous = last_cut = 0
    for at in starts:
        if (
            at - previous >= _MIN_LEAF
            or at - last_cut >= _MAX_JOINED
            or (at - last_cut >= _MIN_LEAF and crc32(body[previous:at]) % 4 == 0)
        ):
            yield (last_cut := at)
        previous = at
    if (tools := body.find(b'"tools"', previous)) >= 0:
        yield tools
    yield len(body)


def _pieces(body: bytes, ends: Iterable[int], size: int) -> Iterator[bytes]:
    start = 0
    for end in ends:
        for at in range(start, end, size):
            yield body[at : min(at + size, end)]
        start = end


def _branches(hashes: list[bytes]) -> Iterator[bytes]:
    start = 0
    for end, digest in enumerate(hashes, 1):
        if (
            end == len(hashes)
            or end - start >= 4 * _FAN_OUT
            or (end - start > 1 and digest[-1] % _FAN_OUT == 0)
        ):
            yield b"".join(hashes[start:end])
            start = end


def _fold(level: Iterable[bytes], segments: dict[bytes, bytes], prefix: bytes) -> bytes:
    """Adds the leaves and branches to `segments`, by hash, and returns the body's reference."""
    depth = 0
    while True:
        hashes = []
        for data in level:
            hashes.append(digest := (prefix + sha256(data).digest())[:HASH_SIZE])
            segments[digest] = data
        if len(hashes) <= _FAN_OUT:
            return bytes([depth]) + b"".join(hashes)
        level, depth = _branches(hashes), depth + 1


def split_request(body: bytes, segments: dict[bytes, bytes]) -> bytes:
    return _fold(_pieces(body, _cuts(body), _REQUEST_LEAF), segments, b"")


def split_reply(body: bytes, segments: dict[bytes, bytes], at_us: int) -> bytes:
    """Adds a reply's segments, and returns its reference.

    Replies seldom repeat. Their keys start with the minute, so they go into one page of the index.
    """
    leaves = [body] if len(body) <= _REPLY_LEAF else _pieces(body, [len(body)], _REPLY_LEAF)
    return _fold(leaves, segments, (at_us // _MINUTE_US % 2**24).to_bytes(3))


def hashes_in(data: bytes) -> list[bytes]:
    return [data[at : at + HASH_SIZE] for at in range(0, len(data), HASH_SIZE)]
