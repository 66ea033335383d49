"""Connections and transactions on SQLite and PostgreSQL, with their errors put in plain words."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, Engine, create_engine, exc, make_url
from sqlalchemy.pool import QueuePool

from toolglass.config.location import Location
from toolglass.errors import DatabaseUnreachableError, Option, ToolglassError
from toolglass.store.db import schema
from toolglass.store.db.watchdog import Watchdog
from toolglass.util.text import one_line

_WRITE_LOCK = 0x746F6F6C676C6173  # "toolglas"
_BUSY_S = 5
_WRONG_SETTINGS = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba\.conf")


class RowError(ToolglassError):
    """The database will not take these values, so trying again cannot help."""


class DatabaseMovedError(DatabaseUnreachableError):
    """The SQLite file is no longer the one that was opened."""


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _sqlite_engine(path: Path, read_only: bool) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode={'ro' if read_only else 'rw'}",
            uri=True,
            timeout=_BUSY_S,
            isolation_level=None,  # transactions are begun here, not by the driver
            check_same_thread=False,
        )
        try:
            connection.execute("PRAGMA cache_size = -32000")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")  # pages that change again are copied once
            connection.execute("PRAGMA secure_delete = ON")  # what is pruned is overwritten
            connection.execute("PRAGMA synchronous = FULL")  # a commit lets the spool's copy be deleted
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=QueuePool)


def _postgres_engine(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError) as error:
        raise ToolglassError("the database URL cannot be read; check it for unescaped characters") from error
    defaults = {"connect_timeout": "3", "application_name": "toolglass", "client_encoding": "utf8"}
    defaults |= {"keepalives_idle": "10", "keepalives_interval": "3", "keepalives_count": "3"}
    return create_engine(parsed.set(query={**defaults, **parsed.query}), pool_pre_ping=True)


def _create_private(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open an existing file: closing it would drop this process's SQLite locks on it.
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        raise ToolglassError(f"cannot create the database {path}: {error.strerror}") from error


class Database:
    def __init__(self, location: Location, *, read_only: bool = False, create: bool = False) -> None:
        self.location, self._read_only = location, read_only
        self._watchdog: Watchdog | None = None
        self._file: tuple[int, int] | None = None
        self._beside: dict[Path, tuple[int, int] | None] = {}
        if location.url:
            self.engine = _postgres_engine(location.url)
            self._watchdog = Watchdog(self.engine)
        elif location.path:
            if create:
                self.create()
            if not location.path.is_file():
                problem = "is not a file" if location.path.exists() else "does not exist"
                raise ToolglassError(
                    f"the database {location.name} {problem}; name another with ", Option("db")
                )
            self.engine = _sqlite_engine(location.path, read_only)

    @property
    def is_sqlite(self) -> bool:
        return self.location.path is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(DatabaseMovedError):
            self._require_the_same_file()
        self.engine.dispose()
        if self._watchdog:
            self._watchdog.close()

    def create(self) -> None:
        """Makes an empty SQLite file, if there is none."""
        if self.location.path:
            _create_private(self.location.path)

    def _let_go_of_the_file(self) -> None:
        """Puts what is in its log into the file, wherever that is now, and keeps the log from a new file."""
        if not self._read_only:
            with suppress(exc.DBAPIError), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
            for path, identity in self._beside.items():
                if identity and _identity(path) == identity:
                    path.unlink(missing_ok=True)
        self._beside = {}
        self.engine.dispose()

    def _require_the_same_file(self) -> None:
        """SQLite would go on writing to a file that has been deleted or moved."""
        if (path := self.location.path) is None:
            return
        known, self._file = self._file, _identity(path)
        if known not in (None, self._file):
            self._let_go_of_the_file()
            raise DatabaseMovedError(f"the database {self.location.name} was deleted, moved or replaced")
        self._beside = {one: _identity(one) for one in (Path(f"{path}-wal"), Path(f"{path}-shm"))}

    def _translated(self, error: BaseException) -> ToolglassError:
        driver, said = self.engine.dialect.loaded_dbapi, one_line(str(error))
        if isinstance(error, driver.DataError | driver.IntegrityError):
            return RowError(f"the database {self.location.name} refused a value: {said}")
        passing = isinstance(error, driver.OperationalError | driver.InterfaceError)
        if passing and not _WRONG_SETTINGS.search(said):
            return DatabaseUnreachableError(f"the database {self.location.name} is not available: {said}")
        return ToolglassError(f"cannot use the database {self.location.name}: {said}")

    def _watched(self) -> AbstractContextManager[None]:
        return self._watchdog.watching() if self._watchdog else nullcontext()

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        self._require_the_same_file()
        try:
            with self._watched(), self.engine.begin() as connection:
                for statement in opening:
                    connection.exec_driver_sql(statement)
                yield connection
            self._require_the_same_file()
        except exc.DBAPIError as error:
            raise self._translated(error.orig or error) from error
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise self._translated(error) from error

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that reads. One snapshot, so that the parts of a report agree."""
        postgres = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "SET LOCAL TIME ZONE 'UTC'")
        with self._transaction(*(("BEGIN",) if self.is_sqlite else postgres)) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that writes.

        Writers take turns, which keeps migrations, inserts and episode links free of races.
        """
        sqlite = ("PRAGMA journal_mode = WAL", "BEGIN IMMEDIATE")
        postgres = (f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})",)
        with self._transaction(*(sqlite if self.is_sqlite else postgres)) as connection:
            yield connection

    def check(self) -> None:
        """Raises if the database cannot be reached."""
        with self._transaction("SELECT 1"):
            pass

    def require_unicode(self) -> None:
        """Raises if the database could not store every text."""
        if not self.is_sqlite:
            with self.reading() as connection:
                encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise ToolglassError(
                    f"the database {self.location.name} has the encoding {encoding}, which cannot hold every "
                    "prompt. Make one with `createdb --encoding=UTF8 --template=template0`; "
                    "`toolglass db copy` moves what is stored"
                )

    def settle_deletions(self, *, shrink: bool = False) -> None:
        """Clears deleted rows out of SQLite's log, or PostgreSQL's tables. `shrink` rewrites the files."""
        if self.is_sqlite:
            statements = [*(["VACUUM"] if shrink else []), "PRAGMA wal_checkpoint(TRUNCATE)"]
        else:
            statements = [f"VACUUM {'FULL ' if shrink else ''}{', '.join(schema.metadata.tables)}"]
        try:
            with self._watched(), self.engine.connect() as connection:
                outside = (
                    connection
                    if self.is_sqlite
                    else connection.execution_options(isolation_level="AUTOCOMMIT")
                )
                for statement in statements:
                    outside.exec_driver_sql(statement).close()
        except exc.DBAPIError as error:
            raise self._translated(error.orig or error) from error
