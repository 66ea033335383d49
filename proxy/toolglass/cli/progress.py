"""Progress of long work, on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from toolglass.util.text import count, printable

T = TypeVar("T")

_LOG_EVERY_S = 5
_NAMED_LINES = 20


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Complaints:
    """Names the bad lines of a file as they are found, up to a screenful."""

    def __init__(self, path: object) -> None:
        self._path, self.count = path, 0

    def __call__(self, line: int, problem: str) -> None:
        self.count += 1
        if self.count <= _NAMED_LINES:
            note(f"{self._path}, line {line}: {problem}")
        elif self.count == _NAMED_LINES + 1:
            note(f"{self._path}: further lines are counted, but not named")

    def finish(self, noun: str) -> None:
        """The good records were used, and the exit status says that others were not."""
        if self.count:
            note(f"{self._path}: skipped {count(self.count, f'bad {noun}')}.")
            raise typer.Exit(2)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how much is done."""
    if sys.stderr.isatty():
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(
            *columns,
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(printable(title), total=total or None)
            yield lambda done: bar.update(task, completed=done)
        return
    logged = time.monotonic()

    def log(done: int) -> None:
        nonlocal logged
        if total and time.monotonic() - logged >= _LOG_EVERY_S:
            logged = time.monotonic()
            note(f"{title}: {done / total:.0%}")

    yield log


def counted(title: str, total: int, batches: Iterable[list[T]]) -> Iterator[list[T]]:
    """Passes the batches on, showing how many of their items are done."""
    done = 0
    with progress(title, total) as advance:
        for batch in batches:
            yield batch
            advance(done := done + len(batch))
