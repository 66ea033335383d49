"""Reads the settings, and opens the database for an operation."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolglass.config.location import locate, spool_dir
from toolglass.config.plugins import load_plugins
from toolglass.config.settings import Settings, load_settings
from toolglass.errors import ToolglassError
from toolglass.spool.reader import has_leftovers
from toolglass.store.db.database import Database
from toolglass.store.db.migrate import require_current, require_data, upgrade
from toolglass.util.files import FilePath

log = logging.getLogger(__name__)


def settings_from(config: FilePath | None, db: FilePath | None, **given: Any) -> Settings:
    """The settings of an operation, with the plug-ins loaded. What is None was not given."""
    load_plugins()
    return load_settings(Path(config) if config else None, db=None if db is None else os.fspath(db), **given)


def _record_leftovers(settings: Settings) -> None:
    """Stores what a relay left in the spool.

    A `serve` that was killed, or could not reach the database, leaves exchanges and gaps in its spool.
    """
    directory = spool_dir(settings)
    try:
        if has_leftovers(directory):
            from toolglass.recorder.drain import Recorder

            with Database(locate(settings.db)) as database, Recorder(database, directory) as recorder:
                recorder.drain(abandoned_only=True)
    except (ToolglassError, OSError) as error:
        log.warning("the spool at %s holds exchanges or gaps that are not counted here: %s", directory, error)


def check_exists(settings: Settings) -> None:
    """Raises unless the settings name a database that this release can know."""
    with Database(locate(settings.db), read_only=True) as database:
        require_data(database)


@contextmanager
def existing(settings: Settings, *, writable: bool = False) -> Iterator[Database]:
    """Opens a database, and never creates one.

    Only an operation that writes brings an older one up to date.
    """
    with Database(locate(settings.db), read_only=not writable) as database:
        if writable:
            require_data(database)
            upgrade(database)
        else:
            require_current(database)
        _record_leftovers(settings)
        yield database


@contextmanager
def migrated(settings: Settings) -> Iterator[Database]:
    """Creates the database if need be, and brings it up to date."""
    with Database(locate(settings.db), create=True) as database:
        database.require_unicode()
        upgrade(database)
        _record_leftovers(settings)
        yield database


def record_spooled(settings: Settings, wait_s: float) -> None:
    """Stores all that running relays have spooled. It waits up to `wait_s` for exchanges in flight.

    A harness has its reply a moment before the relay has written the last record of it.
    """
    from toolglass.recorder.drain import Recorder
    from toolglass.recorder.stack_lookup import VersionedJudge

    judge = VersionedJudge(settings)
    deadline = time.monotonic() + wait_s
    with (
        Database(locate(settings.db)) as database,
        Recorder(database, spool_dir(settings), judge) as recorder,
    ):
        recorder.drain()
        while recorder.has_unfinished and time.monotonic() < deadline:
            time.sleep(0.02)
            recorder.drain()
