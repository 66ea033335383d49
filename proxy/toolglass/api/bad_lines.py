"""The lines of a user's file that could not be used. The other lines still are."""

import os
from typing import NamedTuple

from toolglass.util.files import FilePath
from toolglass.util.monitor import Monitor

_NAMED_LINES = 20


class BadLine(NamedTuple):
    """A line of a file that could not be used, and why."""

    file: str
    line: int
    problem: str


class BadLines:
    """Gathers the bad lines of one file, and names them as they are found, up to a screenful."""

    def __init__(self, file: FilePath, monitor: Monitor) -> None:
        self.file, self._monitor = os.fspath(file), monitor
        self.found: list[BadLine] = []

    def __call__(self, line: int, problem: str) -> None:
        self.found.append(BadLine(self.file, line, problem))
        if len(self.found) <= _NAMED_LINES:
            self._monitor.note(f"{self.file}, line {line}: {problem}")
        elif len(self.found) == _NAMED_LINES + 1:
            self._monitor.note(f"{self.file}: further lines are counted, but not named")
