"""Progress of long work, on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from toolglass.cli.options import as_flag
from toolglass.errors import Option
from toolglass.util.monitor import Advance, Monitor
from toolglass.util.text import printable

_LOG_EVERY_S = 5
_ESTIMATE_OVER_S = 3600
"""A step of training can take longer than the half minute over which rich would estimate."""


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def _bar(task: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=_ESTIMATE_OVER_S,
    ) as bar:
        shown = bar.add_task(printable(task), total=total or None)
        yield lambda done: bar.update(shown, completed=done)


def time_left(spent_s: float, done: int, total: int) -> str:
    """Words for the end of a line of progress, or none when there is less than a minute to go."""
    hours, minutes = divmod(int(spent_s * (total - done) / done / 60) if 0 < done < total else 0, 60)
    return (
        f", about {hours} h {minutes} min left" if hours else f", about {minutes} min left" if minutes else ""
    )


def _logging(task: str, total: int) -> Advance:
    started = logged = time.monotonic()

    def log(done: int) -> None:
        nonlocal logged
        if total and time.monotonic() - logged >= _LOG_EVERY_S:
            logged = time.monotonic()
            note(f"{task}: {done / total:.0%}{time_left(logged - started, done, total)}")

    return log


class _Terminal(Monitor):
    def note(self, message: str) -> None:
        note(message)

    def spell(self, option: Option) -> str:
        return as_flag(option)

    @contextmanager
    def progress(self, task: str, total: int) -> Iterator[Advance]:
        with _bar(task, total) if sys.stderr.isatty() else nullcontext(_logging(task, total)) as advance:
            yield advance


TERMINAL = _Terminal()
