"""Finds the gaps in the record that bear on a report."""

from dataclasses import asdict

from sqlalchemy import Connection, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.gaps import gap_warnings
from toolglass.store.db.database import Database
from toolglass.store.db.schema import gaps
from toolglass.store.query.filters import at_time, is_among
from toolglass.util import clock
from toolglass_adapters.model.gap import ANY_RUN, Gap
from toolglass_adapters.wire.jsonio import JsonObject


def _by_source(connection: Connection, filters: Filters) -> list[tuple[str, Gap]]:
    """What was lost has no known model or channel, so those filters rule nothing out."""
    query = select(gaps.c.source, gaps.c.run, gaps.c.cause, gaps.c.first_at, gaps.c.last_at, gaps.c.lost)
    if filters.runs:
        query = query.where(is_among(gaps.c.run, [*filters.runs, ANY_RUN]))
    if filters.since_us is not None:
        query = query.where(gaps.c.last_at >= at_time(filters.since_us))
    if filters.until_us is not None:
        query = query.where(gaps.c.first_at < at_time(filters.until_us))
    return [
        (source, Gap(run, cause, clock.stored_us(first), clock.stored_us(last), lost))
        for source, run, cause, first, last, lost in connection.execute(query.order_by(gaps.c.first_at))
    ]


def gaps_in(connection: Connection, filters: Filters) -> list[Gap]:
    return [gap for _, gap in _by_source(connection, filters)]


def gaps_to_export(connection: Connection, filters: Filters) -> list[JsonObject]:
    """Each keeps its source, so that importing it twice counts it once."""
    return [{"source": source, **asdict(gap)} for source, gap in _by_source(connection, filters)]


def gaps_to_warn_of(database: Database, filters: Filters) -> list[str]:
    with database.reading() as connection:
        return gap_warnings(gaps_in(connection, filters))
