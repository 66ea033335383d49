"""The spool: append-only files that carry exchanges from a relay to the recorder.

A file starts with `MAGIC`, a version byte, and since version 2 its `Keeping` as JSON, so that
whoever records it redacts as its writer would. Each record after that adds fields and body bytes to one
exchange, and all of an exchange's records are in one file. A writer holds a lock on its file, so a file
that can be locked is finished, however its writer ended.
"""

import fcntl
import logging
import os
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from toolglass.clock import new_id, now_us
from toolglass.errors import ToolglassError
from toolglass.sections import Keeping
from toolglass_adapters.jsonio import JsonObject, dumps

MAGIC = b"TGSPOOL"
VERSION = 2
KEEPING = struct.Struct("<II")
"""Its length and CRC-32."""
SUFFIX = ".log"
RECORD_MARK = b"\xf5TG\x1e"
HEADER = struct.Struct("<4sII24s?")
"""Mark, payload length, CRC-32 of all that follows it, exchange id, and whether this is its last record."""
SIZES = struct.Struct("<5I")
"""A payload starts with the sizes of its parts: the fields as JSON, and then each of `Exchange`'s bodies."""
CHECKED_FROM = 12

_ROTATE_BYTES = 16 * 2**20
_COMPLAIN_EVERY_S = 10

log = logging.getLogger(__name__)


def encode_record(
    exchange_id: str, fields: JsonObject, bodies: Sequence[bytes | bytearray], last: bool
) -> bytes:
    parts: tuple[bytes | bytearray, ...] = (dumps(fields), *bodies)
    sizes = SIZES.pack(*map(len, parts))
    checked = b"".join((exchange_id.encode(), b"\1" if last else b"\0", sizes, *parts))
    length = len(checked) + CHECKED_FROM - HEADER.size
    return struct.pack("<4sII", RECORD_MARK, length, crc32(checked)) + checked


@dataclass(slots=True)
class _File:
    fd: int
    size: int
    open_entries: int = 0


class Spool:
    """The writing side. No failure of the disk ever reaches the caller: it is counted in `lost`."""

    def __init__(self, directory: Path, keeping: Keeping | None = None) -> None:
        self.directory = directory
        described = (keeping or Keeping()).model_dump_json().encode()
        self._head = MAGIC + bytes([VERSION]) + KEEPING.pack(len(described), crc32(described)) + described
        self.lost = 0
        self._current: _File | None = None
        self._complained = -float(_COMPLAIN_EVERY_S)
        try:
            self._current = self._create()
        except OSError as error:
            raise ToolglassError(f"cannot write the spool at {directory}: {error.strerror}") from error

    def _create(self) -> _File:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Locked before it gets its name, or a reader could take it for a finished, empty file.
        draft = self.directory / f"{new_id(now_us())}.new"
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            size = os.write(fd, self._head)
            draft.rename(draft.with_suffix(SUFFIX))
        except OSError:
            os.close(fd)
            draft.unlink(missing_ok=True)
            raise
        return _File(fd, size)

    def rotate(self) -> None:
        """Stop adding exchanges to the current file, so that the recorder can remove it once they end."""
        file, self._current = self._current, None
        if file and not file.open_entries:
            os.close(file.fd)

    def acquire(self) -> _File:
        if self._current and self._current.size > _ROTATE_BYTES:
            self.rotate()
        file = self._current = self._current or self._create()
        file.open_entries += 1
        return file

    def release(self, file: _File) -> None:
        file.open_entries -= 1
        if file is not self._current and not file.open_entries:
            os.close(file.fd)

    def count_loss(self, error: OSError) -> None:
        self.lost += 1
        if time.monotonic() - self._complained >= _COMPLAIN_EVERY_S:
            self._complained = time.monotonic()
            log.error("cannot write the spool (%s); records lost so far: %d", error.strerror, self.lost)


class Entry:
    """One exchange's records."""

    __slots__ = ("_done", "_file", "_id", "_spool")

    def __init__(self, spool: Spool, exchange_id: str) -> None:
        self._spool, self._id = spool, exchange_id
        self._file: _File | None = None
        self._done = False

    def append(self, fields: JsonObject, bodies: Sequence[bytes | bytearray], *, last: bool) -> None:
        if self._done:
            return
        try:
            file = self._file = self._file or self._spool.acquire()
            _write_whole(file, encode_record(self._id, fields, bodies, last))
        except OSError as error:
            self._spool.count_loss(error)
            last = True
        if last:
            self._done = True
            if self._file:
                self._spool.release(self._file)


def _write_whole(file: _File, record: bytes) -> None:
    try:
        written = os.write(file.fd, record)
        while written < len(record):
            written += os.write(file.fd, memoryview(record)[written:])
    except OSError:
        with suppress(OSError):
            os.ftruncate(file.fd, file.size)  # half a record would hide the next one
        raise
    file.size += written
