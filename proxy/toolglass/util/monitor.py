"""How a long operation tells its caller what it is doing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from toolglass.errors import Option

T = TypeVar("T")
Advance: TypeAlias = Callable[[int], None]
"""Takes how much of a task is done."""


def unwatched(_done: int) -> None:
    """An `Advance` that nobody follows."""


class Monitor:
    """Follows an operation, and by itself shows nothing. Its methods may be called from another thread."""

    def note(self, message: str) -> None:
        """Takes a line for a person to read, such as how many requests will be sent."""

    def spell(self, option: Option) -> str:
        """How a note names a parameter."""
        return f"`{option.name}`"

    @contextmanager
    def progress(self, task: str, total: int) -> Iterator[Advance]:
        """Surrounds a task of `total` steps, and gives a function that takes how many are done."""
        yield unwatched


SILENT = Monitor()


def counted(monitor: Monitor, task: str, total: int, batches: Iterable[list[T]]) -> Iterator[list[T]]:
    """Passes the batches on, showing how many of their items are done."""
    done = 0
    with monitor.progress(task, total) as advance:
        for batch in batches:
            yield batch
            advance(done := done + len(batch))
