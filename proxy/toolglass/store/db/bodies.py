"""Saves segments, compressed, and puts bodies back together."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import zstandard
from sqlalchemy import Connection, select

from toolglass.errors import ToolglassError
from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, insert_rows, select_in
from toolglass.store.db.segments import hashes_in
from toolglass_adapters.model.exchange import BODIES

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


def _load(connection: Connection, hashes: Collection[bytes]) -> dict[bytes, bytes]:
    decompress = zstandard.ZstdDecompressor().decompress
    rows = select_in(connection, "SELECT hash, codec, data FROM segments WHERE hash IN ({})", hashes)
    return {digest: decompress(data) if codec == _ZSTD else data for digest, codec, data in rows}


def load_bodies(connection: Connection, references: Sequence[bytes]) -> list[bytes]:
    """The bodies, byte for byte. Each level of all their trees takes one query."""
    bodies = [reference[1:] for reference in references]
    levels_left = [reference[0] + 1 for reference in references]
    while waiting := [index for index, left in enumerate(levels_left) if left]:
        wanted = {digest for index in waiting for digest in hashes_in(bodies[index])}
        found = _load(connection, wanted)
        if len(found) < len(wanted):
            raise ToolglassError("the database is damaged: part of a stored body is missing")
        for index in waiting:
            bodies[index] = b"".join([found[digest] for digest in hashes_in(bodies[index])])
            levels_left[index] -= 1
    return bodies


def sweep_segments(connection: Connection) -> int:
    """Deletes those that no body needs, and returns how many. The caller must hold the write lock."""
    needed: dict[int, set[bytes]] = defaultdict(set)  # by their height above the leaves
    references = select(*(schema.details.c[name] for name in BODIES)).execution_options(yield_per=10_000)
    for row in connection.execute(references):
        for reference in filter(None, row):
            needed[reference[0]].update(hashes_in(reference[1:]))
    for height in range(max(needed, default=0), 0, -1):
        for branch in _load(connection, needed[height]).values():
            needed[height - 1].update(hashes_in(branch))
    stored = connection.scalars(select(schema.segments.c.hash).execution_options(yield_per=10_000))
    unused = [digest for digest in stored if not any(digest in level for level in needed.values())]
    delete_in(connection, "DELETE FROM segments WHERE hash IN ({})", unused)
    return len(unused)
