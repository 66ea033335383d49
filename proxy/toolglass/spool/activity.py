"""What each relay with a witness is doing now, in a small file that its neighbours and the dashboard read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from toolglass.spool.locked_file import create_locked, is_abandoned, write_at
from toolglass.util.clock import new_id, now_us
from toolglass_adapters.wire.jsonio import dumps, loads

SUFFIX = ".busy"
_SIZE = 4096


class Activity(NamedTuple):
    pending: int
    """The exchanges whose evidence is still being gathered."""
    busy: list[str]
    """The upstreams that have a request of its own, live or replayed."""


class ActivityFile:
    """One relay's file. A failure of the disk only leaves the others uninformed."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._last = directory, Activity(0, [])
        self._fd: int | None = None
        self._name = new_id(now_us())
        with suppress(OSError):
            self._fd = create_locked(directory, SUFFIX, dumps(tuple(self._last)).ljust(_SIZE), self._name)

    def update(self, activity: Activity) -> None:
        if self._fd is not None and activity != self._last:
            self._last = activity
            with suppress(OSError):
                write_at(self._fd, dumps(tuple(activity)).ljust(_SIZE), 0)

    def is_busy_elsewhere(self, upstream: str) -> bool:
        return any(upstream in found.busy for found in _activities(self._directory, self._name))

    def close(self) -> None:
        if self._fd is not None:
            (self._directory / f"{self._name}{SUFFIX}").unlink(missing_ok=True)
            os.close(self._fd)
            self._fd = None


def _activities(directory: Path, but: str = "") -> Iterator[Activity]:
    """Those of the running relays. The file of one that was killed is removed."""
    for path in directory.glob(f"*{SUFFIX}"):
        with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
            if is_abandoned(file.fileno()):
                path.unlink()
            elif path.stem != but:
                yield Activity(*loads(file.read()))


def pending_in(directory: Path) -> int:
    """How many exchanges of a spool's relays are still waiting for evidence."""
    return sum(found.pending for found in _activities(directory))
