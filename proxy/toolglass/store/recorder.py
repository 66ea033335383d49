"""Moves exchanges from the spool into the database. A spool file goes only after all of it is committed."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from toolglass.analysis.gaps import ANY_RUN, Gap
from toolglass.classify import classify
from toolglass.clock import now_us
from toolglass.errors import ToolglassError
from toolglass.store import ledger
from toolglass.store.database import Database, RowError
from toolglass.store.gaps import save_gaps
from toolglass.store.keeping import kept, redactor_of
from toolglass.store.ledger import read_ledger
from toolglass.store.locked_file import is_abandoned
from toolglass.store.spool import SUFFIX
from toolglass.store.spool_reader import SpoolFile
from toolglass.store.writer import Judge, Judged, store
from toolglass_adapters.exchange import Exchange

_BATCH_BYTES = 32 * 2**20  # a small compressed body can unpack to a great deal
_DAMAGED = "a spool file is damaged"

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
        self._held: tuple[SpoolFile, deque[Exchange], list[Judged]] | None = None
        """Read but not yet committed: what is still to be judged, and what has been."""
        self._gaps: dict[Path, list[Gap]] = {}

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

    def _store(self, file: SpoolFile, batch: list[Judged]) -> int:
        try:
            return len(store(self._database, batch))
        except RowError:  # one bad record must not block the rest
            if len(batch) > 1:
                return sum(self._store(file, [item]) for item in batch)
            log.error("the database refused exchange %s", batch[0].exchange.id)
            file.damaged = True
            return 0

    def _commit(self) -> int:
        total = 0
        while self._held:
            file, waiting, batch = self._held
            size = sum(item.size for item in batch)
            while waiting and size < _BATCH_BYTES:
                batch.append(item := kept(waiting.popleft(), file.keeping, self._judge))
                size += item.size
            total += self._store(file, batch)
            self._held = (file, waiting, []) if waiting else None
            self._on_stored(batch)  # also those that another process was quicker to store
        return total

    def _read_ledger(self, path: Path) -> None:
        with path.open("rb") as file:
            finished, content = is_abandoned(file.fileno()), file.read()
        if (found := read_ledger(content)) is None:
            gaps = [Gap(ANY_RUN, _DAMAGED, now_us(), now_us())] * finished
        else:
            gaps, redactor = found[0], redactor_of(found[1].privacy)
            for gap in gaps:
                gap.run = redactor.text(gap.run) if redactor and gap.run else gap.run
        if gaps and gaps != self._gaps.get(path):
            save_gaps(self._database, path.stem + "-torn" * (found is None), gaps)
            self._gaps[path] = gaps
        if finished:
            self._gaps.pop(path, None)
            path.unlink()

    def drain(self, *, abandoned_only: bool = False) -> int:
        """Store what has been spooled so far, and return how many exchanges were new.

        If the database fails, the error is raised and the next call takes up where this one stopped.
        """
        total = self._commit()
        for path in self._directory.glob(f"*{ledger.SUFFIX}"):
            with suppress(FileNotFoundError, PermissionError):  # another recorder's, or another user's
                self._read_ledger(path)
        for path in sorted({*self._directory.glob(f"*{SUFFIX}"), *self._files}):
            file = self._open(path)
            if file is None or (abandoned_only and not file.is_abandoned()):
                continue
            while True:
                if exchanges := file.read_batch():
                    self._held = file, deque(exchanges), []
                    total += self._commit()
                if file.caught_up:
                    break
            if file.exhausted:
                if file.damaged:
                    save_gaps(self._database, path.stem, [Gap(ANY_RUN, _DAMAGED, *file.span_us())])
                self._files.pop(path).discard()
        return total
