"""Saves segments, compressed, and puts bodies back together."""

from collections.abc import Mapping, Sequence

import zstandard
from sqlalchemy import Connection

from toolglass.errors import ToolglassError
from toolglass.store import schema
from toolglass.store.bulk import insert_rows, select_in
from toolglass.store.segments import hashes_in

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


def load_bodies(connection: Connection, references: Sequence[bytes]) -> list[bytes]:
    """The bodies, byte for byte. Each level of all their trees takes one query."""
    decompress = zstandard.ZstdDecompressor().decompress
    bodies = [reference[1:] for reference in references]
    levels_left = [reference[0] + 1 for reference in references]
    while waiting := [index for index, left in enumerate(levels_left) if left]:
        wanted = {digest for index in waiting for digest in hashes_in(bodies[index])}
        rows = select_in(connection, "SELECT hash, codec, data FROM segments WHERE hash IN ({})", wanted)
        found = {digest: decompress(data) if codec == _ZSTD else data for digest, codec, data in rows}
        if len(found) < len(wanted):
            raise ToolglassError("the database is damaged: part of a stored body is missing")
        for index in waiting:
            bodies[index] = b"".join([found[digest] for digest in hashes_in(bodies[index])])
            levels_left[index] -= 1
    return bodies
