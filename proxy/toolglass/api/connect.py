"""Opens the database for a command that reads it, or for one that adds to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toolglass.config.location import locate, spool_dir
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.spool import losses
from toolglass.spool import writer as spool
from toolglass.spool.locked_file import is_abandoned
from toolglass.store.db.database import Database
from toolglass.store.db.migrate import require_current, upgrade

log = logging.getLogger(__name__)


def _has_leftovers(directory: Path) -> bool:
    for path in directory.glob("*"):
        if path.suffix in (spool.SUFFIX, losses.SUFFIX):
            with suppress(FileNotFoundError), path.open("rb") as file:
                found = losses.read_loss_log(file.read()) if path.suffix == losses.SUFFIX else None
                if is_abandoned(file.fileno()) or (found and found[0]):
                    return True
    return False


def _record_leftovers(settings: Settings) -> None:
    """A `serve` that was killed, or could not reach the database, leaves exchanges and gaps in its spool."""
    directory = spool_dir(settings)
    try:
        if _has_leftovers(directory):
            from toolglass.recorder.drain import Recorder

            with Database(locate(settings.db)) as database, Recorder(database, directory) as recorder:
                recorder.drain(abandoned_only=True)
    except (ToolglassError, OSError) as error:
        log.warning("the spool at %s holds exchanges or gaps that are not counted here: %s", directory, error)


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
