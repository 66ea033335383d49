"""Copies a whole store into an empty one, on either engine."""

from datetime import datetime

from sqlalchemy import func, select

from toolglass.errors import ToolglassError
from toolglass.store.db.bulk import insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.schema import exchanges, metadata
from toolglass.util import clock
from toolglass.util.monitor import Advance

_BATCH = 500


def count_rows(database: Database) -> int:
    with database.reading() as connection:
        return sum(
            connection.scalar(select(func.count()).select_from(table)) or 0
            for table in metadata.tables.values()
        )


def _portable(value: object) -> object:
    return clock.iso(clock.to_us(value)) if isinstance(value, datetime) else value


def copy_store(source: Database, target: Database, progress: Advance) -> int:
    """Copies all tables, and returns how many exchanges there are.

    From one snapshot into one transaction, so the target gets all or nothing.
    """
    done = 0
    with source.reading() as reading, target.writing() as writing:
        if any(
            writing.execute(select(1).select_from(table).limit(1)).first()
            for table in metadata.tables.values()
        ):
            raise ToolglassError(
                f"{target.location.name} already holds data; to merge, use export and import"
            )
        for table in metadata.tables.values():
            for rows in reading.execute(table.select().execution_options(yield_per=_BATCH)).partitions():
                insert_rows(writing, table, [tuple(map(_portable, row)) for row in rows])
                progress(done := done + len(rows))
        return writing.scalar(select(func.count()).select_from(exchanges)) or 0
