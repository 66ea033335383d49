"""What the dashboard asks beside reports and searches."""

from dataclasses import replace

from sqlalchemy import Connection, func, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.timeline import Moment, Timeline, timeline_of
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, flags, revisions
from toolglass.store.query.filters import passing
from toolglass.util import clock
from toolglass.util.text import storable

RECENT = 10_000
"""How many exchanges a page covers unless it is asked for more."""


def stored_so_far(database: Database) -> int:
    """A number that grows with every exchange that is stored."""
    with database.reading() as connection:
        return connection.scalar(select(func.max(E.arrival))) or 0


def last_revision(connection: Connection) -> int:
    """A number that grows whenever a stored verdict changes."""
    return connection.scalar(select(func.max(revisions.c.number))) or 0


def recent(database: Database, filters: Filters) -> Filters:
    """The same filters, from no earlier than it takes to hold `RECENT` exchanges."""
    query = select(E.started_at).where(passing(filters)).order_by(E.started_at.desc())
    with database.reading() as connection:
        times = connection.scalars(query.offset(RECENT - 1).limit(2)).all()
    return replace(filters, since_us=clock.stored_us(times[0])) if len(times) > 1 else filters


def timeline(database: Database, filters: Filters, cause: str | None = None) -> Timeline | None:
    """With a `cause`, only the exchanges that have it, as their cause or as a flag."""
    where = [passing(filters), E.counted == 1]
    if cause:
        flagged = select(flags.c.flag).where(flags.c.exchange_id == E.id, flags.c.flag == storable(cause))
        where.append((E.cause == storable(cause)) | flagged.exists())
    with database.reading() as connection:
        times = select(E.started_at).where(*where).limit(1)
        first, last = (
            connection.scalar(times.order_by(order)) for order in (E.started_at, E.started_at.desc())
        )
        if first is None or last is None:
            return None
        query = select(
            E.started_at, E.blame, E.duration_ms, E.upstream, E.stack, E.stack_version, E.replica
        ).where(*where)
        rows = connection.execute(query.order_by(E.started_at).execution_options(yield_per=RECENT))
        moments = (Moment(clock.stored_us(at), *rest) for at, *rest in map(tuple, rows))
        return timeline_of(moments, clock.stored_us(first), clock.stored_us(last))


def recent_names(database: Database) -> dict[str, list[str]]:
    """The runs, models and channels to suggest, the latest first."""
    newest = (
        select(E.run, E.model, E.channel, E.started_at).order_by(E.started_at.desc()).limit(RECENT).subquery()
    )
    names = newest.c.run, newest.c.model, newest.c.channel
    with database.reading() as connection:
        rows = connection.execute(
            select(*names).group_by(*names).order_by(func.max(newest.c.started_at).desc())
        ).all()
    return {
        name.name: list(dict.fromkeys(filter(None, (row[index] for row in rows))))[:100]
        for index, name in enumerate(names)
    }
