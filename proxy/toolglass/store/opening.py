"""Opens the database for a command that reads it, or for one that adds to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from toolglass.config import Settings
from toolglass.errors import ToolglassError
from toolglass.store.database import Database
from toolglass.store.location import locate, spool_dir
from toolglass.store.migrate import require_current, upgrade
from toolglass.store.spool import SUFFIX

log = logging.getLogger(__name__)


def _record_leftovers(settings: Settings) -> None:
    """A `serve` that was killed, or could not reach the database, leaves exchanges in its spool."""
    directory = spool_dir(settings)
    if not any(directory.glob(f"*{SUFFIX}")):
        return
    from toolglass.store.recorder import Recorder

    try:
        with Database(locate(settings.db)) as database, Recorder(database, directory) as recorder:
            recorder.drain(abandoned_only=True)
    except (ToolglassError, OSError) as error:
        log.warning("the spool at %s holds exchanges that are not counted here: %s", directory, error)


@contextmanager
def existing(settings: Settings, *, writable: bool = False) -> Iterator[Database]:
    """Never creates or migrates a database."""
    with Database(locate(settings.db), read_only=not writable) as database:
        require_current(database)
        _record_leftovers(settings)
        yield database


@contextmanager
def migrated(settings: Settings) -> Iterator[Database]:
    """Creates the database if need be, and brings it up to date."""
    with Database(locate(settings.db), create=True) as database:
        upgrade(database)
        _record_leftovers(settings)
        yield database
