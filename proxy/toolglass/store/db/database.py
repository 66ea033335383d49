"""Connections and transactions on SQLite and PostgreSQL, with their errors put in plain words."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, Engine, create_engine, exc, make_url
from sqlalchemy.pool import QueuePool

from toolglass.config.location import Location
from toolglass.errors import DatabaseUnreachableError, Option, ToolglassError
from toolglass.store.db import schema
from toolglass.util.text import one_line

_WRITE_LOCK = 0x746F6F6C676C6173  # "toolglas"
_BUSY_S = 5
_WRONG_SETTINGS = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba\.conf")


class RowError(ToolglassError):
    """The database will not take these values, so trying again cannot help."""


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
        self.location = location
        if location.url:
            self.engine = _postgres_engine(location.url)
        elif location.path:
            if create:
                _create_private(location.path)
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
        self.engine.dispose()

    def _translated(self, error: BaseException) -> ToolglassError:
        driver, said = self.engine.dialect.loaded_dbapi, one_line(str(error))
        if isinstance(error, driver.DataError | driver.IntegrityError):
            return RowError(f"the database {self.location.name} refused a value: {said}")
        passing = isinstance(error, driver.OperationalError | driver.InterfaceError)
        if passing and not _WRONG_SETTINGS.search(said):
            return DatabaseUnreachableError(f"the database {self.location.name} is not available: {said}")
        return ToolglassError(f"cannot use the database {self.location.name}: {said}")

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                for statement in opening:
                    connection.exec_driver_sql(statement)
                yield connection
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

    def settle_deletions(self, *, shrink: bool = False) -> None:
        """Clears deleted rows out of SQLite's log, or PostgreSQL's tables. `shrink` rewrites the files."""
        if self.is_sqlite:
            statements = [*(["VACUUM"] if shrink else []), "PRAGMA wal_checkpoint(TRUNCATE)"]
        else:
            statements = [f"VACUUM {'FULL ' if shrink else ''}{', '.join(schema.metadata.tables)}"]
        try:
            with self.engine.connect() as connection:
                outside = (
                    connection
                    if self.is_sqlite
                    else connection.execution_options(isolation_level="AUTOCOMMIT")
                )
                for statement in statements:
                    outside.exec_driver_sql(statement).close()
        except exc.DBAPIError as error:
            raise self._translated(error.orig or error) from error
