"""An agent can delete the database that records it, as `git clean -fdx` does. This keeps its run."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from toolglass.analysis.filters import Filters
from toolglass.api.connect import migrated
from toolglass.config.location import locate
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.recorder import pipeline
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import in_batches, matching_ids


class HeldDatabase:
    """Holds a SQLite file open, so that it can still be read after it has been deleted or moved."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, locate(settings.db).path
        self._file = self._path.open("rb") if self._path else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    @property
    def is_gone(self) -> bool:
        if self._file is None or self._path is None:
            return False
        return not (
            self._path.exists() and os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        )

    def restore(self, since_us: int) -> None:
        """Stores its exchanges since then in the file that has its name now. The recorder must have ended."""
        assert self._file is not None
        with TemporaryDirectory(prefix="toolglass-") as folder, migrated(self._settings) as database:
            with (copy := Path(folder, "deleted.db")).open("wb") as written:
                shutil.copyfileobj(self._file, written)
            with (
                suppress(ToolglassError),
                Database(locate(str(copy))) as deleted,
            ):  # it may have been overwritten
                for exchanges in in_batches(deleted, matching_ids(deleted, Filters(since_us=since_us))):
                    pipeline.record(database, exchanges, RecordPolicy())  # they are as private as they were
