"""Reads one spool file, while it grows or after its writer has gone."""

import logging
import mmap
import os
import struct
import time
from contextlib import suppress
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any, get_origin
from zlib import crc32

from toolglass.config.sections import Privacy, RecordPolicy
from toolglass.errors import ToolglassError
from toolglass.spool import losses
from toolglass.spool.locked_file import is_abandoned, span_us
from toolglass.spool.writer import (
    CHECKED_FROM,
    COUNT_FIELD,
    HEADER,
    MAGIC,
    POLICY_HEADER,
    RECORD_MARK,
    SIZES,
    SUFFIX,
    VERSION,
    VOID_MARK,
)
from toolglass_adapters.formats.captures import read_observation
from toolglass_adapters.model.exchange import BODIES, Exchange
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.wire.jsonio import JsonObject, as_objects, loads

_PARTS_FROM = HEADER.size + SIZES.size
_READ_AHEAD = 2**18
_BATCH_EXCHANGES = 1000
_BATCH_BYTES = 8 * 2**20

_LATEST_US = 2**52  # an id has no room for more
_TYPES: dict[str, Any] = {
    one.name: list if get_origin(one.type) is list else one.type for one in fields(Exchange)
} | {"ending": str}
_UNREADABLE = (KeyError, TypeError, ValueError, struct.error)

log = logging.getLogger(__name__)


@lru_cache(maxsize=8)
def _policy(described: bytes) -> RecordPolicy:
    return RecordPolicy.model_validate_json(described)


def _assemble(exchange_id: bytes, records: list[bytes]) -> Exchange:
    """An exchange, from its records.

    Raises one of `_UNREADABLE` for what no relay wrote, which would otherwise stop the recorder.
    """
    told: JsonObject = {}
    bodies: dict[str, list[bytes]] = {}
    observations: list[Observation] = []
    for record in records:
        described, *sizes = SIZES.unpack_from(record, HEADER.size)
        pos = _PARTS_FROM + described
        told.update(loads(record[_PARTS_FROM:pos]))
        if "observations" in told:
            observations += map(read_observation, as_objects(told.pop("observations")))
        for name, size in zip(BODIES, sizes, strict=True):
            if size:
                bodies.setdefault(name, []).append(record[pos : (pos := pos + size)])
    if told.pop(COUNT_FIELD, len(records)) != len(records):
        raise ValueError(COUNT_FIELD)
    exchange = Exchange(exchange_id.decode(), told["started_us"], observations=observations)
    for name, value in told.items():  # far quicker than as keywords
        if not isinstance(value, _TYPES[name]):
            raise TypeError(name)
        setattr(exchange, name, value)
    if not 0 <= exchange.started_us < _LATEST_US or not exchange.id.isalnum():
        raise ValueError(exchange.id)
    if not all(
        type(name) is type(text) is str for name, text in exchange.request_headers + exchange.response_headers
    ):
        raise TypeError("headers")
    for name, pieces in () if exchange.oversize else bodies.items():
        setattr(exchange, name, b"".join(pieces))
    return exchange


class SpoolFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._fd = os.open(path, os.O_RDONLY)
        self._offset = len(MAGIC) + 1
        self._unfinished: dict[bytes, list[tuple[int, int]]] = {}  # offsets only, so waiting costs no memory
        self._batch_bytes, self._ahead_from, self._ahead = 0, 0, b""
        self._in_doubt: set[bytes] = set()  # unfinished where the file is damaged
        self._dropped, self._lost_a_record, self._has_bad_head = 0, False, False
        self.caught_up = False
        """The last batch was all there was, and was not cut at the size limit."""
        self.exhausted = False
        """The writer has gone, and every exchange has been handed out."""
        head = os.pread(self._fd, self._offset, 0)
        if head[:-1] == MAGIC and head[-1] > VERSION:
            self.close()
            raise ToolglassError(f"{path} was spooled by a newer Toolglass, and is left for it to record")
        self.policy = self._read_policy()

    def _read_policy(self) -> RecordPolicy:
        """The policy at the head of the file.

        If it is damaged, what had to be redacted is not known, and so no text is kept.
        """
        length, checksum = POLICY_HEADER.unpack(
            os.pread(self._fd, POLICY_HEADER.size, self._offset).ljust(POLICY_HEADER.size)
        )
        described = os.pread(self._fd, min(length, _BATCH_BYTES), self._offset + POLICY_HEADER.size)
        if not described or crc32(described) != checksum:
            self._has_bad_head = True
            self._offset = max(self._offset, self._next_mark()[0])
            return RecordPolicy(privacy=Privacy(metadata_only=True))
        self._offset += POLICY_HEADER.size + length
        return _policy(described)

    @property
    def lost(self) -> int:
        """How many exchanges, at least, cannot be had from it."""
        return max(self._dropped, self._lost_a_record)

    @property
    def damaged(self) -> bool:
        """Whether something in it could not be read or stored, so that it must not be deleted."""
        return self.lost > 0 or self._has_bad_head

    @property
    def has_unfinished(self) -> bool:
        """Whether an exchange in it has begun, and has not ended yet."""
        return bool(self._unfinished)

    def drop_one(self) -> None:
        self._dropped += 1

    def is_abandoned(self) -> bool:
        return is_abandoned(self._fd)

    def read_batch(self) -> list[Exchange]:
        """The next exchanges that have ended. Once the writer has gone, the others follow as cut off."""
        abandoned = self.is_abandoned()  # asked first: the size of an abandoned file is final
        size, self._batch_bytes = os.fstat(self._fd).st_size, 0
        batch: list[Exchange] = []
        self._ahead = b""
        self.caught_up = False
        while self._offset + HEADER.size <= size:
            if self._is_full(batch):
                return batch
            if not self._read_record(size, abandoned, batch):
                break
        while abandoned and self._unfinished and not self._is_full(batch):
            self._finish(next(iter(self._unfinished)), [], batch)
        self.exhausted = abandoned and not self._unfinished
        self.caught_up = self.exhausted or not abandoned
        return batch

    def _read(self, length: int, offset: int) -> bytes:
        start = offset - self._ahead_from
        if start >= 0 and start + length <= len(self._ahead):
            return self._ahead[start : start + length]
        if length > _READ_AHEAD or offset < self._offset:
            return os.pread(self._fd, length, offset)
        self._ahead_from, self._ahead = offset, os.pread(self._fd, _READ_AHEAD, offset)
        return self._ahead[:length]

    def _is_full(self, batch: list[Exchange]) -> bool:
        return len(batch) >= _BATCH_EXCHANGES or self._batch_bytes > _BATCH_BYTES

    def _read_record(self, size: int, abandoned: bool, batch: list[Exchange]) -> bool:
        """Reads one record, and returns False when there is no further whole one."""
        header = self._read(HEADER.size, self._offset)
        if len(header) < HEADER.size:
            return False
        mark, length, checksum, exchange_id, last = HEADER.unpack(header)
        length += HEADER.size
        marked = mark in (RECORD_MARK, VOID_MARK)
        if marked and self._offset + length > size:
            return abandoned and self._skip_damage(torn=True)
        record = self._read(length, self._offset) if marked else b""
        if marked and len(record) < length and not abandoned:  # a write that failed is being taken back
            return False
        if not record or crc32(memoryview(record)[CHECKED_FROM:]) != checksum:
            return self._skip_damage(torn=False)
        if last:
            self._finish(exchange_id, [record], batch)
        else:
            self._unfinished.setdefault(exchange_id, []).append((length, self._offset))
        self._offset += length
        return True

    def _next_mark(self) -> tuple[int, bool]:
        """Where the next record starts, or else where the file ends, and whether there is one."""
        if (size := os.fstat(self._fd).st_size) == 0:
            return 0, False
        with mmap.mmap(self._fd, size, prot=mmap.PROT_READ) as content:
            found = content.find(RECORD_MARK, self._offset + 1)
        return (found, True) if found >= 0 else (size, False)

    def _skip_damage(self, torn: bool) -> bool:
        """Moves on to the next record, and says whether there is one.

        A torn last record is what a killed writer leaves, and no damage.
        """
        self._offset, found = self._next_mark()
        if found or not torn:
            self._lost_a_record = True
            self._in_doubt.update(self._unfinished)
        return found

    def _finish(self, exchange_id: bytes, last: list[bytes], batch: list[Exchange]) -> None:
        earlier = [self._read(*extent) for extent in self._unfinished.pop(exchange_id, [])]
        if earlier and earlier[0].startswith(VOID_MARK):  # its relay has counted it as lost
            return
        if not last and exchange_id in self._in_doubt:  # its end may be what was damaged
            self.drop_one()
            return
        try:
            batch.append(_assemble(exchange_id, records := earlier + last))
            self._batch_bytes += sum(map(len, records))
        except _UNREADABLE:  # as when one of its records was among the damaged ones
            self.drop_one()

    def span_us(self) -> tuple[int, int]:
        return span_us(self.path, self._fd)

    def discard(self) -> None:
        """Remove the file, now that its exchanges are stored."""
        try:
            if self.damaged:
                kept = self.path.rename(self.path.with_suffix(".damaged"))
                log.warning("part of a spool file could not be read or stored; the file is kept as %s", kept)
            else:
                self.path.unlink()
        except FileNotFoundError:  # another recorder got there first
            pass
        finally:
            self.close()

    def close(self) -> None:
        os.close(self._fd)


BEHIND = "The recorder is behind: the spool holds exchanges, and perhaps gaps, that are not counted here yet."
_OVERDUE_S = 10


def is_behind(directory: Path) -> bool:
    """Whether a spool holds exchanges that the database should have taken by now.

    A file that is still locked may only be waiting for a long reply.
    """
    with suppress(OSError):
        for path in directory.glob(f"*{SUFFIX}"):
            with suppress(OSError), path.open("rb") as file:
                if time.time() - path.stat().st_mtime > _OVERDUE_S and is_abandoned(file.fileno()):
                    return True
    return False


def has_leftovers(directory: Path) -> bool:
    """Whether a spool holds what no running relay will hand over: finished files, or losses."""
    for path in directory.glob("*"):
        if path.suffix in (SUFFIX, losses.SUFFIX):
            with suppress(FileNotFoundError), path.open("rb") as file:
                found = losses.read_loss_log(file.read()) if path.suffix == losses.SUFFIX else None
                if is_abandoned(file.fileno()) or (found and found[0]):
                    return True
    return False
