"""What `auto` has learned, in small files that the workers of one `serve` and its dashboard share.

A lesson lasts only as long as the relay that learned it, so restarting `serve` forgets them all.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

from toolglass.spool.locked_file import create_locked, is_abandoned
from toolglass.util.clock import new_id, now_us
from toolglass_adapters.wire.jsonio import dumps, loads

_SUFFIX = ".lesson"
_MOST = 200


@dataclass(frozen=True, slots=True)
class StoredLesson:
    """The channel that works for a model on one API of an upstream."""

    upstream: str
    model: str
    protocol: str
    channel: str
    """`native` where the calls can be repaired from the same generation."""
    cause: str
    """The fault that `native` showed."""
    version: str
    """A hash of the stack's version and the model's."""
    expires_s: float
    """In Unix time."""


def _key(upstream: str, model: str, protocol: str) -> str:
    return sha256(dumps([upstream, model, protocol])).hexdigest()[:24]


def lessons_in(directory: Path, key: str = "") -> Iterator[StoredLesson]:
    """The lessons that hold, the oldest first. The files of the others are removed."""
    for path in sorted(directory.glob(f"{key}*{_SUFFIX}")):
        with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
            lesson = StoredLesson(**loads(file.read()))
            if is_abandoned(file.fileno()) or lesson.expires_s < time.time():
                path.unlink()
            else:
                yield lesson


class LessonFiles:
    """One relay's access. A failure of the disk only means that the same thing is learned again."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._own: dict[str, tuple[Path, int]] = {}

    def find(self, upstream: str, model: str, protocol: str) -> StoredLesson | None:
        return [None, *lessons_in(self._directory, _key(upstream, model, protocol))][-1]

    def _let_go(self, key: str) -> None:
        if own := self._own.pop(key, None):
            os.close(own[1])
            with suppress(OSError):
                own[0].unlink()

    def drop(self, upstream: str, model: str, protocol: str) -> None:
        self._let_go(key := _key(upstream, model, protocol))
        for path in self._directory.glob(f"{key}*{_SUFFIX}"):
            with suppress(OSError):
                path.unlink()

    def add(self, lesson: StoredLesson) -> None:
        self.drop(lesson.upstream, lesson.model, lesson.protocol)
        if len(self._own) >= _MOST:
            self._let_go(next(iter(self._own)))
        key = _key(lesson.upstream, lesson.model, lesson.protocol)
        stem = f"{key}-{new_id(now_us())}"
        with suppress(OSError):
            fd = create_locked(self._directory, _SUFFIX, dumps(asdict(lesson)), stem)
            self._own[key] = self._directory / f"{stem}{_SUFFIX}", fd

    def close(self) -> None:
        for key in list(self._own):
            self._let_go(key)
