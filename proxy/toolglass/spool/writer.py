"""The spool: files that carry exchanges from a relay to the recorder.

A file starts with `MAGIC`, a version byte, and its `RecordPolicy` as JSON, so that whoever
records it redacts as its writer would. Each record after that adds fields and body bytes to one exchange, and
all of an exchange's records are in one file. The last says how many there are.

Since version 3, the field `observations` adds to those of earlier records, and an exchange may come a second
time as a revision, with the evidence of a replay. Version 4 has more fields, which an older recorder
would take for damage.
"""

import errno
import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from toolglass.config.location import spool_dir
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.spool.locked_file import create_locked, write_at
from toolglass.spool.losses import LossLog
from toolglass.util.clock import new_id, now_us
from toolglass_adapters.wire.jsonio import JsonObject, dumps

MAGIC = b"TGSPOOL"
VERSION = 4
POLICY_HEADER = struct.Struct("<II")
"""Its length and CRC-32."""
SUFFIX = ".log"
RECORD_MARK = b"\xf5TG\x1e"
VOID_MARK = b"\xf5TG\x18"
"""Overwrites the mark of an exchange's first record when a later one is lost: it was not cut off."""
HEADER = struct.Struct("<4sII24s?")
"""Mark, payload length, CRC-32 of all that follows it, exchange id, and whether this is its last record."""
SIZES = struct.Struct("<5I")
"""A payload starts with the sizes of its parts: the fields as JSON, and then each of `Exchange`'s bodies."""
CHECKED_FROM = 12
COUNT_FIELD = "records"

_UNCHECKED = struct.Struct("<4sII")
_CHECKED = struct.Struct("<24s?5I")
_ROTATE_BYTES = 16 * 2**20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def encode_record(
    exchange_id: str, fields: JsonObject, bodies: Sequence[bytes | bytearray], last: bool
) -> bytes:
    parts: tuple[bytes | bytearray, ...] = (dumps(fields), *bodies)
    checked = b"".join((_CHECKED.pack(exchange_id.encode(), last, *map(len, parts)), *parts))
    return _UNCHECKED.pack(RECORD_MARK, len(checked) + CHECKED_FROM - HEADER.size, crc32(checked)) + checked


def _sizes(directory: Path) -> Iterator[int]:
    for path in directory.glob(f"*{SUFFIX}"):
        with suppress(OSError):  # it has just been recorded
            yield path.stat().st_size


@dataclass(slots=True)
class _File:
    fd: int
    size: int
    open_entries: int = 0


class Spool:
    """The writing side. No failure of the disk ever reaches the caller: it is counted as a loss."""

    def __init__(
        self, directory: Path, policy: RecordPolicy | None = None, cap: float = math.inf, owner: str = ""
    ) -> None:
        self.directory, self._cap, policy = directory, cap, policy or RecordPolicy()
        self._owner = owner
        described = policy.model_dump_json().encode()
        self._head = (
            MAGIC + bytes([VERSION]) + POLICY_HEADER.pack(len(described), crc32(described)) + described
        )
        self._current: _File | None = None
        self.losses = LossLog(directory, policy)
        self._written = self._others = 0
        try:
            self._current = self._create()
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise ToolglassError(f"cannot write the spool at {directory}: {error.strerror}") from error
        self.measure()

    @property
    def size(self) -> int:
        """The bytes in all its files, other relays' too: as last measured, plus what this one has added
        since.
        """
        return self._others + self._written

    def measure(self) -> None:
        """Measures the files. A long backlog has many files, so this may be called from another thread."""
        written = self._written
        self._others = sum(_sizes(self.directory)) - written

    def _create(self) -> _File:
        stem = f"{new_id(now_us())}-{self._owner}" if self._owner else ""
        return _File(create_locked(self.directory, SUFFIX, self._head, stem), len(self._head))

    def rotate(self) -> None:
        """Stop adding exchanges to the current file, so that the recorder can remove it once they end."""
        file, self._current = self._current, None
        if file and not file.open_entries:
            os.close(file.fd)

    def close(self) -> None:
        self.rotate()
        self.losses.close()

    def acquire(self) -> _File:
        """The file for a new exchange.

        The cap is applied here only, so an exchange that has begun is written whole.
        """
        if self._others + self._written >= self._cap:
            raise OSError(0, "the spool is at `max_spool_mb`")
        current = self._current
        if current and (current.size > _ROTATE_BYTES or not os.fstat(current.fd).st_nlink):  # or deleted
            self.rotate()
        file = self._current = self._current or self._create()
        file.open_entries += 1
        return file

    def release(self, file: _File) -> None:
        file.open_entries -= 1
        if file is not self._current and not file.open_entries:
            os.close(file.fd)

    def write(self, file: _File, record: bytes) -> int:
        """Appends a record, and returns where it starts."""
        start = file.size
        try:
            write_at(file.fd, record, start)
        except OSError:
            with suppress(OSError):
                os.ftruncate(file.fd, start)  # half a record would look like damage
            raise
        file.size += len(record)
        self._written += len(record)
        return start


class Entry:
    """One exchange's records."""

    __slots__ = ("_done", "_file", "_id", "_records", "_run", "_spool", "_start")

    def __init__(self, spool: Spool, exchange_id: str) -> None:
        self._spool, self._id = spool, exchange_id
        self._file: _File | None = None
        self._run: str | None = None
        self._start = self._records = 0
        self._done = False

    def append(self, fields: JsonObject, bodies: Sequence[bytes | bytearray], last: bool) -> None:
        if self._done:
            return
        self._records += 1
        if last:
            fields = {**fields, COUNT_FIELD: self._records}
        try:
            if (file := self._file) is None:
                self._run = fields.get("run")
                file = self._file = self._spool.acquire()
            start = self._spool.write(file, encode_record(self._id, fields, bodies, last))
            self._start = self._start or start
        except OSError as error:
            self._give_up(error)
            last = True
        if last:
            self._done = True
            if self._file:
                self._spool.release(self._file)

    def _give_up(self, error: OSError) -> None:
        self._spool.losses.add(self._run, error.strerror or type(error).__name__)
        if self._file and self._start:
            with suppress(OSError):
                write_at(self._file.fd, VOID_MARK, self._start)


def open_spool(settings: Settings, owner: str = "") -> Spool:
    return Spool(spool_dir(settings), settings.policy, settings.max_spool_mb * 2**20, owner)
