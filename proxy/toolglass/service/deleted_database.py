"""An agent can delete the database that records it, as `git clean -fdx` does. This keeps its run."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from toolglass.analysis.filters import Filters
from toolglass.api.connect import migrated
from toolglass.config.location import locate
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import in_batches, matching_ids


def _connection_to(path: Path) -> sqlite3.Connection:
    """Not a plain file, since closing that would drop the locks of this process's other connections."""
    connection = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)
    connection.execute("PRAGMA schema_version").fetchall()  # which opens its log too
    return connection


class HeldDatabase:
    """Holds a SQLite file open, so that it can still be read after it has been deleted or moved."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, locate(settings.db).path
        self._status = self._path.stat() if self._path else None
        self._connection = _connection_to(self._path) if self._path else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()

    @property
    def is_gone(self) -> bool:
        if self._path is None or self._status is None:
            return False
        return not (self._path.exists() and os.path.samestat(self._path.stat(), self._status))

    def restore(self, since_us: int) -> bool:
        """Stores its exchanges since then under its name, if it can be read. The recorder must have ended."""
        assert self._connection is not None
        with TemporaryDirectory(prefix="toolglass-") as folder:
            try:
                with closing(sqlite3.connect(copy := Path(folder, "deleted.db"))) as written:
                    self._connection.backup(written)
            except sqlite3.Error:
                return False
            self._connection.close()
            with migrated(self._settings) as database, Database(locate(str(copy))) as deleted:
                for exchanges in in_batches(deleted, matching_ids(deleted, Filters(since_us=since_us))):
                    pipeline.record(database, exchanges, RecordPolicy())  # they are as private as they were
        return True
