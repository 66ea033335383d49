"""A relay's count of the exchanges that it could not spool.

The file gets its full size when it is made, and is then overwritten in place, which works on a full disk.
"""

import logging
import os
import struct
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from zlib import crc32

from toolglass.config.sections import RecordPolicy
from toolglass.spool.locked_file import create_locked, write_at
from toolglass.util.clock import now_us
from toolglass_adapters.model.gap import ANY_RUN, Gap
from toolglass_adapters.wire.jsonio import dumps, loads

SUFFIX = ".lost"
_HEAD = struct.Struct("<II")
"""The length and CRC-32 of the JSON that follows."""
_MOST_GAPS = 48
_ROOM = 2**16
_QUIET_S = 10

log = logging.getLogger(__name__)


def read_loss_log(content: bytes) -> tuple[list[Gap], RecordPolicy] | None:
    """The gaps and the policy in a `.lost` file, or None if it was caught in the middle of a write."""
    length, checksum = _HEAD.unpack(content[: _HEAD.size].ljust(_HEAD.size))
    described = content[_HEAD.size : _HEAD.size + length]
    if not described or crc32(described) != checksum:
        return None
    found = loads(described)
    return [Gap(**gap) for gap in found["gaps"]], RecordPolicy.model_validate(found["keeping"])


class LossLog:
    def __init__(self, directory: Path, policy: RecordPolicy) -> None:
        self._directory, self._policy = directory, policy.model_dump(mode="json")
        self._gaps: dict[tuple[str | None, str], Gap] = {}
        self._fd: int | None = None
        self._last_loss = self._complained = -float(_QUIET_S)
        self.lost = 0
        self.renew()

    def _content(self, gaps: list[Gap]) -> bytes:
        described = dumps({"keeping": self._policy, "gaps": list(map(asdict, gaps))})
        return _HEAD.pack(len(described), crc32(described)) + described

    def _save(self) -> None:
        if self._fd is not None:
            with suppress(OSError):  # a file system that copies on write needs room even for this
                write_at(self._fd, self._content([*self._gaps.values()]), 0)

    def add(self, run: str | None, cause: str) -> None:
        now, self._last_loss = now_us(), time.monotonic()
        if (run, cause) not in self._gaps and len(self._gaps) >= _MOST_GAPS:
            run = ANY_RUN
        gap = self._gaps.setdefault((run, cause), Gap(run, cause, now, now, 0))
        gap.last_us = now
        gap.lost += 1
        self.lost += 1
        self._save()
        if self._last_loss - self._complained >= _QUIET_S:
            self._complained = self._last_loss
            log.error("an exchange was relayed but not recorded (%s); lost so far: %d", cause, self.lost)

    def renew(self) -> None:
        """Starts a new file if one is due.

        Once losses have stopped, later ones get a file of their own, and so times of their own.
        """
        is_over = bool(self._gaps) and time.monotonic() - self._last_loss >= _QUIET_S
        if self._fd is None or is_over:
            with suppress(OSError):
                fresh = create_locked(self._directory, SUFFIX, self._content([]) + bytes(_ROOM))
                if self._fd is not None:
                    self._save()
                    os.close(self._fd)
                    self._gaps = {}
                self._fd = fresh
                self._save()

    def close(self) -> None:
        if self._fd is None:
            self.renew()
        if self._fd is not None:
            self._save()
            os.close(self._fd)
            self._fd = None
