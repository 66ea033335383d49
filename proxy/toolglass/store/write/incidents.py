"""Looks for incidents in what has been stored since the last look, by whichever process."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from hashlib import sha256
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select, true

from toolglass.analysis.incidents.scopes import Scope, scopes_of
from toolglass.analysis.incidents.watcher import Course, Failures, Seen, Watch, Watcher
from toolglass.analysis.stats.rises import Share
from toolglass.store.db.bulk import delete_in, insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.rows import Values
from toolglass.store.db.schema import E, incidents, revisions, watches
from toolglass.store.query.filters import at_time
from toolglass.store.query.incidents import IS_WATCHED, description_of
from toolglass.store.query.overview import last_revision
from toolglass.util import clock
from toolglass.util.batches import batched
from toolglass_adapters.wire.jsonio import dumps, loads

_PROGRESS = "progress"
_ROWS_AT_ONCE = 20_000
_LATE_US = 3600 * 10**6  # an exchange that is older than this is history, and all is looked at again
_COLUMNS = (E.started_at, E.episode_id, E.cause, *(E[key] for key in Scope._fields), E.id, E.turn + E.attempt)
_UNINDEXED_TIME = func.coalesce(E.started_at, E.started_at)  # so that the planner goes by arrival
_FIRST_ATTEMPT = 2  # of the first turn


@dataclass(slots=True)
class _Progress:
    """All up to `arrival` and `revision` is to be looked at, and has been as far as `place`."""

    start: int = 0
    """The arrival up to which an earlier pass has gone."""
    arrival: int = 0
    revision: int = 0
    place: tuple[int, str] | None = None
    """The time and id of the last one, while a pass is under way."""
    latest_us: int = 0

    def before_place(self) -> ColumnElement[bool]:
        if self.place is None:
            return ~true()
        at, last_id = at_time(self.place[0]), self.place[1]
        return (E.started_at <= at) & ((E.started_at < at) | (E.id <= last_id))


def _name_of(scope: Scope) -> str:
    return sha256(dumps(tuple(scope))).hexdigest()[:32]


def _watch_from(state: str) -> Watch:
    episodes, starts, causes = loads(state)
    failures = {cause: Failures(list(map(tuple, latest)), *rest) for cause, (latest, *rest) in causes.items()}
    return Watch(episodes, starts, failures)


def _state_of(watch: Watch) -> str:
    watch.trim()
    causes = {
        cause: (one.latest, one.first, one.explained, one.cleared_us, one.suspect)
        for cause, one in watch.causes.items()
    }
    return dumps((watch.episodes, watch.starts, causes)).decode()


def _course_from(state: str) -> Course:
    name, cause, scope, started_us, found_us, *rest = loads(state)
    before, since, latest = (Share(*one) for one in rest[:3])
    return Course(name, cause, Scope(*scope), started_us, found_us, before, since, latest, *rest[3:])


def _course_state(course: Course) -> str:
    return dumps([list(one) if isinstance(one, tuple) else one for one in astuple(course)]).decode()


def _values_of(course: Course) -> Values:
    since = course.since if course.ended_us else course.since.plus(course.latest)
    return course.scope._asdict() | {
        "cause": course.cause,
        "started_at": at_time(course.started_us),
        "ended_at": course.ended_us and at_time(course.ended_us),
        "rate_before": course.before.rate,
        "episodes_before": course.before.episodes,
        "rate_since": since.rate,
        "episodes_since": since.episodes,
        "has_no_traffic": int(course.has_no_traffic),
        "course": _course_state(course),
        "last_us": course.last_us,
    }


def _save_course(connection: Connection, course: Course, before: Course | None) -> None:
    is_news = before is None or (before.scope, before.ended_us) != (course.scope, course.ended_us)
    description = description_of(connection, course) if is_news else None
    values = _values_of(course) | (description or {})
    if before:
        connection.execute(incidents.update().where(incidents.c.id == course.id).values(values))
    elif description:
        told = select(watches.c.state).where(watches.c.name == course.id)
        values |= {"id": course.id, "told": int(connection.scalar(told) or 0), "tell_after_us": 0}
        connection.execute(incidents.insert().values(values))


def _seen(rows: Sequence[Any]) -> list[Seen]:
    return [Seen(clock.stored_us(row[0]), row[1] or row[8], row[2], row[3:8]) for row in rows]


def _fetched(connection: Connection, query: Any) -> list[Any]:
    """From the driver, since SQLAlchemy's rows would cost more than the rest of a look."""
    with connection.execute(query) as result:
        return list(result.cursor.fetchall())


def _earlier(connection: Connection, episodes: set[str], done: ColumnElement[bool]) -> Iterator[Seen]:
    keys = _COLUMNS[1:8]
    for some in batched(sorted(episodes)):
        query = select(func.min(E.started_at), *keys).where(E.episode_id.in_(some), IS_WATCHED, done)
        yield from _seen(_fetched(connection, query.group_by(*keys)))


def _watch(connection: Connection, earlier: list[Seen], exchanges: list[Seen]) -> None:
    sources = {one.source for one in exchanges}
    scopes = {_name_of(scope): scope for scope in {scope for one in sources for scope in scopes_of(one)}}
    states = select_in(connection, "SELECT name, state FROM watches WHERE name IN ({})", scopes)
    stored = connection.scalars(select(incidents.c.course)).all()
    before = {one.id: one for one in map(_course_from, stored)}
    courses = sorted(map(_course_from, stored), key=lambda one: one.found_us)
    watcher = Watcher({scopes[name]: _watch_from(state) for name, state in states}, courses)
    watcher.recall(earlier)
    watcher.add(exchanges)
    delete_in(connection, "DELETE FROM watches WHERE name IN ({})", scopes)
    insert_rows(
        connection, watches, [(name, _state_of(watcher.watches[one])) for name, one in scopes.items()]
    )
    for course in watcher.courses:
        if course != before.get(course.id):
            _save_course(connection, course, before.get(course.id))


def _forget(connection: Connection) -> None:
    """It keeps which incidents the webhook has had, for when they are found again."""
    told = connection.execute(select(incidents.c.id, incidents.c.told).where(incidents.c.told > 0)).all()
    connection.execute(watches.delete())
    connection.execute(incidents.delete())
    insert_rows(connection, watches, [(name, str(stage)) for name, stage in told])


def _watch_revisions(connection: Connection, progress: _Progress) -> None:
    """The witness can find a fault after its exchange has been counted as sound."""
    revised = select(revisions.c.exchange_id).where(
        revisions.c.number > progress.revision, revisions.c.is_new_cause == 1
    )
    done = E.arrival <= progress.arrival
    query = select(*_COLUMNS).where(E.id.in_(revised), done, IS_WATCHED, E.cause.is_not(None))
    failures = _seen(_fetched(connection, query.order_by(E.started_at)))
    if failures := [one for one in failures if one.at_us > progress.latest_us - _LATE_US]:
        earlier = _earlier(connection, {one.episode for one in failures}, done & E.id.not_in(revised))
        _watch(connection, [*earlier, *(one._replace(cause=None) for one in failures)], failures)


def _next_pass(connection: Connection, progress: _Progress, *, afresh: bool) -> _Progress:
    arrival, revision = connection.scalar(select(func.max(E.arrival))) or 0, last_revision(connection)
    if progress.arrival and not afresh:
        times = select(E.started_at).where(E.arrival > progress.arrival, E.arrival <= arrival, IS_WATCHED)
        late = times.where(at_time(max(0, progress.latest_us - _LATE_US)) > _UNINDEXED_TIME)
        afresh = arrival < progress.arrival or connection.scalar(late.limit(1)) is not None
    if afresh:
        _forget(connection)
        progress = _Progress()
    elif revision > progress.revision:
        _watch_revisions(connection, progress)
    connection.execute(revisions.delete().where(revisions.c.number < revision))
    return _Progress(progress.arrival, arrival, revision, None, progress.latest_us)


def _step(connection: Connection, progress: _Progress) -> None:
    """Goes on from `place`, and leaves that None at the end of the pass."""
    # The first pass goes along the index of times, and later ones along that of arrivals.
    arrival, time = (
        (E.arrival, _UNINDEXED_TIME) if progress.start else (func.coalesce(E.arrival, 0), E.started_at)
    )
    is_new = (arrival <= progress.arrival) & (arrival > (progress.start or -1))
    query = select(*_COLUMNS).where(is_new, IS_WATCHED)
    if progress.place:
        query = query.where(time >= at_time(progress.place[0]), ~progress.before_place())
    rows = _fetched(connection, query.order_by(time, E.id).limit(_ROWS_AT_ONCE))
    if exchanges := _seen(rows):
        done = (arrival <= (progress.start or -1)) | (is_new & progress.before_place())
        going_on = {row[1] for row in rows if row[1] and row[9] != _FIRST_ATTEMPT}
        _watch(connection, list(_earlier(connection, going_on, done)), exchanges)
        # A clock that is wrong must not make all that follows look late.
        progress.latest_us = max(progress.latest_us, min(exchanges[-1].at_us, clock.now_us()))
    progress.place = (exchanges[-1].at_us, rows[-1][8]) if len(rows) == _ROWS_AT_ONCE else None


def _progress_in(connection: Connection) -> _Progress:
    state = connection.scalar(select(watches.c.state).where(watches.c.name == _PROGRESS))
    return _Progress(*loads(state)) if state else _Progress()


def look_once(database: Database, *, afresh: bool = False) -> bool:
    """Looks at a bounded number of exchanges, and says whether there are more. `afresh` starts all over."""
    with database.reading() as connection:
        progress = _progress_in(connection)
        stored = connection.scalar(select(func.max(E.arrival))) or 0, last_revision(connection)
    if stored == (progress.arrival, progress.revision) and not (afresh or progress.place):
        return False
    with database.writing() as connection:
        progress = _progress_in(connection)
        if afresh or progress.place is None:
            progress = _next_pass(connection, progress, afresh=afresh)
        _step(connection, progress)
        connection.execute(watches.delete().where(watches.c.name == _PROGRESS))
        insert_rows(connection, watches, [(_PROGRESS, dumps(astuple(progress)).decode())])
    return progress.place is not None


def look(database: Database, *, afresh: bool = False) -> None:
    """At all that is stored, in short transactions, so that a recorder gets its turn."""
    while look_once(database, afresh=afresh):
        afresh = False
