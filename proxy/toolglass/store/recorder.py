"""Moves exchanges from the spool into the database. A spool file goes only after all of it is committed."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from toolglass.classify import classify
from toolglass.errors import ToolglassError
from toolglass.store.database import Database, RowError
from toolglass.store.keeping import kept
from toolglass.store.spool import SUFFIX
from toolglass.store.spool_reader import SpoolFile
from toolglass.store.writer import Judge, Judged, store

log = logging.getLogger(__name__)


class Recorder:
    """Inserts are idempotent, so a recorder that dies, or a second one, only repeats work."""

    def __init__(
        self,
        database: Database,
        directory: Path,
        judge: Judge = classify,
        on_stored: Callable[[Sequence[Judged]], None] = lambda _stored: None,
    ) -> None:
        self._database, self._directory = database, directory
        self._judge, self._on_stored = judge, on_stored
        self._files: dict[Path, SpoolFile] = {}
        self._unreadable: set[Path] = set()
        self._held: tuple[SpoolFile, list[Judged]] | None = None  # read, but not yet committed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()

    def _open(self, path: Path) -> SpoolFile | None:
        if path not in self._files and path not in self._unreadable:
            try:
                self._files[path] = SpoolFile(path)
            except FileNotFoundError:
                pass
            except (OSError, ToolglassError) as error:
                self._unreadable.add(path)
                log.warning("%s", error)
        return self._files.get(path)

    def _commit(self) -> int:
        if self._held is None:
            return 0
        file, batch = self._held
        try:
            stored = store(self._database, batch)
        except RowError:  # one bad record must not block the rest
            stored = []
            for item in batch:
                try:
                    stored += store(self._database, [item])
                except RowError:
                    log.error("the database refused exchange %s", item.exchange.id)
                    file.keep()
        self._held = None
        self._on_stored(batch)  # also those that another process was quicker to store
        return len(stored)

    def drain(self, *, abandoned_only: bool = False) -> int:
        """Store what has been spooled so far, and return how many exchanges were new.

        If the database fails, the error is raised and the next call takes up where this one stopped.
        """
        total = self._commit()
        for path in sorted({*self._directory.glob(f"*{SUFFIX}"), *self._files}):
            file = self._open(path)
            if file is None or (abandoned_only and not file.is_abandoned()):
                continue
            while True:
                if exchanges := file.read_batch():
                    self._held = file, [kept(exchange, file.keeping, self._judge) for exchange in exchanges]
                    total += self._commit()
                if file.caught_up:
                    break
            if file.exhausted:
                self._files.pop(path).discard()
        return total
