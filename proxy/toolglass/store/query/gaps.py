"""Stores the gaps in the record, and finds those that bear on a report."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from toolglass.analysis.reports.gaps import ANY_RUN, Gap, gap_warnings
from toolglass.store.db.bulk import insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.schema import gaps
from toolglass.store.query.filters import Filters, at_time, is_among
from toolglass.util import clock


def save_gaps(database: Database, source: str, found: Sequence[Gap]) -> None:
    """`source` is the file that tells of them. What it told before is replaced, unless that was more:
    two recorders may read it at different times.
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


def gaps_in(connection: Connection, filters: Filters) -> list[Gap]:
    """What was lost has no known model or channel, so those filters rule nothing out."""
    query = select(gaps.c.run, gaps.c.cause, gaps.c.first_at, gaps.c.last_at, gaps.c.lost)
    if filters.runs:
        query = query.where(is_among(gaps.c.run, [*filters.runs, ANY_RUN]))
    if filters.since_us is not None:
        query = query.where(gaps.c.last_at >= at_time(filters.since_us))
    if filters.until_us is not None:
        query = query.where(gaps.c.first_at < at_time(filters.until_us))
    return [
        Gap(run, cause, clock.stored_us(first), clock.stored_us(last), lost)
        for run, cause, first, last, lost in connection.execute(query.order_by(gaps.c.first_at))
    ]


def gaps_to_warn_of(database: Database, filters: Filters) -> list[str]:
    with database.reading() as connection:
        return gap_warnings(gaps_in(connection, filters))
