"""Saves segments, compressed, and puts bodies back together."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import zstandard
from sqlalchemy import Connection

from toolglass.errors import ToolglassError
from toolglass.store.db import schema
from toolglass.store.db.bulk import insert_rows, select_in
from toolglass.store.db.segments import hashes_in

_PLAIN, _ZSTD = 0, 1
_WORTH_COMPRESSING = 1024  # below this, zstd's set-up costs more than the bytes it saves


def save_segments(connection: Connection, segments: Mapping[bytes, bytes]) -> None:
    known = {
        row[0] for row in select_in(connection, "SELECT hash FROM segments WHERE hash IN ({})", segments)
    }
    compress = zstandard.ZstdCompressor(level=3).compress
    rows = [
        (digest, _ZSTD, compress(data)) if len(data) >= _WORTH_COMPRESSING else (digest, _PLAIN, data)
        for digest, data in segments.items()
        if digest not in known
    ]
    insert_rows(connection, schema.segments, rows)


def load_segments(connection: Connection, hashes: Collection[bytes]) -> dict[bytes, bytes]:
    decompress = zstandard.ZstdDecompressor().decompress
    rows = select_in(connection, "SELECT hash, codec, data FROM segments WHERE hash IN ({})", hashes)
    return {digest: decompress(data) if codec == _ZSTD else data for digest, codec, data in rows}


def _leaves_of(connection: Connection, references: Sequence[bytes]) -> list[bytes]:
    """The hashes of each body's leaves, joined. Each level of all their trees takes one query."""
    hashes, heights = [one[1:] for one in references], [one[0] for one in references]
    while waiting := [index for index, height in enumerate(heights) if height]:
        for index, below in zip(waiting, _joined(connection, [hashes[one] for one in waiting]), strict=True):
            hashes[index], heights[index] = below, heights[index] - 1
    return hashes


def _joined(connection: Connection, lists: Sequence[bytes]) -> list[bytes]:
    """For each list of hashes, its segments joined."""
    wanted = {digest for hashes in lists for digest in hashes_in(hashes)}
    found = load_segments(connection, wanted)
    if len(found) < len(wanted):
        raise ToolglassError("the database is damaged: part of a stored body is missing")
    return [b"".join([found[digest] for digest in hashes_in(hashes)]) for hashes in lists]


def load_bodies(connection: Connection, references: Sequence[bytes]) -> list[bytes]:
    """The bodies, byte for byte."""
    return _joined(connection, _leaves_of(connection, references))


def body_sizes(connection: Connection, references: Sequence[bytes]) -> list[int]:
    """Their lengths, without reading them. A compressed segment has its size in its first 18 bytes."""
    leaves = list(map(hashes_in, _leaves_of(connection, references)))
    sql = "SELECT hash, codec, length(data), substr(data, 1, 18) FROM segments WHERE hash IN ({})"
    sizes = {
        digest: zstandard.frame_content_size(start) if codec == _ZSTD else length
        for digest, codec, length, start in select_in(connection, sql, set(chain(*leaves)))
    }
    return [sum(sizes.get(digest, 0) for digest in hashes) for hashes in leaves]
