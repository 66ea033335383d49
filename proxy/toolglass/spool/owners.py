"""Whose a spool file is, where several `serve` share one spool. Each records and counts its own."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toolglass.spool.locked_file import create_locked, is_abandoned

_SUFFIX = ".owner"


@contextmanager
def owning(directory: Path) -> Iterator[str]:
    """A name for this process's files, which others leave alone for as long as it lives."""
    name, fd = secrets.token_hex(4), None
    for path in directory.glob(f"*{_SUFFIX}"):
        if not is_alive(directory, path.stem):
            with suppress(OSError):
                path.unlink()
    with suppress(OSError):  # the spool says what is wrong with its disk
        fd = create_locked(directory, _SUFFIX, b"", name)
    try:
        yield name
    finally:
        if fd is not None:
            (directory / f"{name}{_SUFFIX}").unlink(missing_ok=True)
            os.close(fd)


def owner_of(spool_file: Path) -> str:
    return spool_file.stem.partition("-")[2]


def is_alive(directory: Path, owner: str) -> bool:
    with suppress(OSError), (directory / f"{owner}{_SUFFIX}").open("rb") as file:
        return not is_abandoned(file.fileno())
    return False
