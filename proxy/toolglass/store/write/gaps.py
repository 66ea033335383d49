"""Stores the gaps in the record."""

from collections.abc import Sequence

from sqlalchemy import func, select

from toolglass.store.db.bulk import insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.schema import gaps
from toolglass.util import clock
from toolglass_adapters.model.gap import Gap


def save_gaps(database: Database, source: str, found: Sequence[Gap]) -> None:
    """Stores gaps.

    `source` is the file that tells of them. What it told before is replaced, unless that was more: two
    recorders may read it at different times.
    """
    rows = [
        (source, position, gap.run, gap.cause, gap.lost, clock.iso(gap.first_us), clock.iso(gap.last_us))
        for position, gap in enumerate(found)
    ]
    with database.writing() as connection:
        before = connection.scalar(select(func.sum(gaps.c.lost)).where(gaps.c.source == source))
        if (before or 0) <= sum(gap.lost for gap in found):
            connection.execute(gaps.delete().where(gaps.c.source == source))
            insert_rows(connection, gaps, rows)
