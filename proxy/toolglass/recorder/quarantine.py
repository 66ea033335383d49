"""Keeps one exchange from stopping the recorder for good.

Judging runs native code, which could crash, exhaust memory or never return. A recorder that finds files from
before its start therefore notes each exchange before it judges it. The note outlives the process, and an
exchange that two recorders did not survive is stored unanalysed.
"""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toolglass.recorder.judge import Judge
from toolglass.verdicts import Verdict, unanalysed
from toolglass_adapters.model.exchange import Exchange

SUFFIX = ".judging"
_TRIES = 2  # one death may be no fault of the exchange
_MOST_CPU_S = 60

log = logging.getLogger(__name__)


class Quarantine:
    """Notes the exchanges of one spool file while they are judged: an id for every try that has not come
    back.
    """

    def __init__(self, spool_file: Path) -> None:
        self._path = spool_file.with_suffix(SUFFIX)
        self._earlier = b""
        with suppress(OSError):
            self._earlier = self._path.read_bytes().rstrip()

    def has_crashed_twice(self, exchange: Exchange) -> bool:
        return self._earlier.count(exchange.id.encode()) >= _TRIES

    @contextmanager
    def trying(self, exchange: Exchange) -> Iterator[None]:
        self._note(exchange.id.encode())
        try:
            yield
        finally:
            self._note(b" " * len(exchange.id))  # cutting the file short would wait for the disk

    def _note(self, text: bytes) -> None:
        """Writes over this process's last note."""
        with (
            suppress(OSError),
            os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as notes,
        ):
            notes.seek(len(self._earlier))
            notes.write(text + b"\n")

    def close(self) -> None:
        if not self._earlier:
            forget(self._path)


def forget(spool_file: Path) -> None:
    with suppress(OSError):
        spool_file.with_suffix(SUFFIX).unlink()


def set_aside(exchange: Exchange) -> Verdict:
    log.error("exchange %s is stored unanalysed: judging it stopped the recorder twice", exchange.id)
    return unanalysed(exchange, "judging it stopped the recorder twice")


@contextmanager
def cpu_limit(seconds: float | None = None) -> Iterator[None]:
    """Ends this process if an exchange takes too much CPU time. Nothing gentler stops native code."""
    signal.setitimer(signal.ITIMER_PROF, seconds or _MOST_CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Deadline:
    """A judge under `cpu_limit`."""

    def __init__(self, judge: Judge, seconds: float = _MOST_CPU_S) -> None:
        self._judge, self._seconds = judge, seconds

    def __call__(self, exchange: Exchange) -> Verdict:
        with cpu_limit(self._seconds):
            return self._judge(exchange)
