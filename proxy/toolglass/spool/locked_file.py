"""A file whose writer holds a lock on it. One that can be locked is finished, however its writer ended."""

import fcntl
import os
from pathlib import Path

from toolglass.util.clock import new_id, now_us, time_of


def write_at(fd: int, data: bytes, offset: int) -> None:
    written = os.pwrite(fd, data, offset)
    while written < len(data):
        written += os.pwrite(fd, memoryview(data)[written:], offset + written)


def create_locked(directory: Path, suffix: str, content: bytes, stem: str = "") -> int:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Locked before it gets its name, or a reader could take it for a finished, empty file.
    draft = directory / f"{stem or new_id(now_us())}.new"
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        write_at(fd, content, 0)
        draft.rename(draft.with_suffix(suffix))
    except OSError:
        os.close(fd)
        draft.unlink(missing_ok=True)
        raise
    return fd


def is_abandoned(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def span_us(path: Path, fd: int | None = None) -> tuple[int, int]:
    """When it was made, and last written."""
    last = (path.stat() if fd is None else os.fstat(fd)).st_mtime_ns // 1000
    return min(time_of(path.stem) or last, last), last
