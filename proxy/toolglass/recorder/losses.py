"""Stores the gaps that the relays' `.lost` files tell of."""

from contextlib import suppress
from pathlib import Path

from toolglass.recorder.privacy import redactor_of
from toolglass.spool.locked_file import is_abandoned, span_us
from toolglass.spool.losses import SUFFIX, read_loss_log
from toolglass.store.db.database import Database
from toolglass.store.write.gaps import save_gaps
from toolglass_adapters.model.gap import ANY_RUN, Gap

_DAMAGED = "a relay's count of its losses is damaged"


class LossLogs:
    def __init__(self, database: Database, directory: Path) -> None:
        self._database, self._directory = database, directory
        self._stored: dict[Path, list[Gap]] = {}

    def _store(self, path: Path) -> None:
        with path.open("rb") as file:
            finished, found = is_abandoned(file.fileno()), read_loss_log(file.read())
        if found:
            gaps, redactor = found[0], redactor_of(found[1].privacy)
            for gap in gaps:
                gap.run = redactor.text(gap.run) if redactor and gap.run else gap.run
            if gaps != self._stored.get(path, []):
                save_gaps(self._database, path.stem, gaps)
                self._stored[path] = gaps
        elif finished:
            save_gaps(self._database, path.name, [Gap(ANY_RUN, _DAMAGED, *span_us(path), lost=0)])
        if finished:
            self._stored.pop(path, None)
            path.unlink()

    def store_news(self) -> None:
        for path in self._directory.glob(f"*{SUFFIX}"):
            with suppress(FileNotFoundError, PermissionError):  # another recorder's, or another user's
                self._store(path)
