"""Finds exchanges and episodes, newest first, in a time that does not grow with the store."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    case,
    exists,
    func,
    literal,
    or_,
    select,
    tuple_,
)

from toolglass.analysis.filters import NONE, Filters
from toolglass.channels.incoming import Incoming
from toolglass.errors import ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.db.schema import (
    E,
    calls,
    details,
    exchanges,
    flags,
    reviews,
    rewards,
    scores,
    task_results,
)
from toolglass.store.query.conditions import IN_A_FAILED_TASK
from toolglass.store.query.exchanges import in_batches, resolve_id
from toolglass.store.query.filters import CASE_KEY, Grouping, at_time, is_among, passing
from toolglass.util import clock
from toolglass.util.text import storable
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.wire.jsonio import dumps

_SLICE, _MOST_COUNTED = 20_000, 10_000
CONVERSATIONS_READ = 200
_MOST_WORDS = 6
_TIMEOUT_S, _COUNTING_S = 0.4, 0.15
_AN_ID = re.compile(r"[0-9a-f]{8,}")
_SPACE_IN_JSON = re.compile(r'("(?:[^"\\]|\\.)*")|\s+')
_PLACE = tuple_(E.started_at, E.id)
_NEWEST_FIRST = (E.started_at.desc(), E.id.desc())
_OWN_KEYS: dict[str, ColumnElement[Any]] = {
    name: E[name] for name in ("outcome", "blame", "cause", "episode_id", "counted", "guard")
}
_OWN_KEYS["stage"] = func.coalesce(scores.c.failed_stage, task_results.c.failed_stage)
_OWN_KEYS["reviewed"] = select(func.count()).where(reviews.c.exchange_id == E.id).scalar_subquery()
_OWN_KEYS["expects_call"] = scores.c.expects_call
_HAS_TASK = exists().where(rewards.c.episode_id == E.episode_id) | task_results.c.episode_id.is_not(None)
_OWN_KEYS["task"] = case((_HAS_TASK, 1), else_=0)
_OWN_KEYS["injected"] = case((task_results.c.injected_errors > 0, 1), else_=0)
_OWN_KEYS["wrong"] = case(
    (or_(scores.c.correct == 0, task_results.c.correct == 0, IN_A_FAILED_TASK), 1), else_=0
)


@dataclass(frozen=True, slots=True)
class PageCursor:
    """The next page holds what is older than this."""

    at_us: int
    id: str

    def __str__(self) -> str:
        return f"{self.at_us}-{self.id.encode().hex()}"

    @classmethod
    def parse(cls, text: str) -> "PageCursor":
        try:
            at_us, _, name = text.partition("-")
            clock.iso(int(at_us))
            return cls(int(at_us), storable(bytes.fromhex(name).decode()))
        except (ValueError, OverflowError):
            raise ToolglassError(f"cursor {text!r} is not one that a page gave") from None

    @property
    def place(self) -> ColumnElement[Any]:
        return tuple_(at_time(self.at_us), literal(self.id))


class Page(NamedTuple):
    ids: list[str]
    next: PageCursor | None
    """It can also come with a short or empty page, when the search has not reached the oldest exchange."""


class Matches(NamedTuple):
    number: int
    is_all: bool
    """False if counting took too long to reach the oldest exchange."""


def _as_stored(text: str) -> set[str]:
    """The spellings of a text. Pages lay arguments out with spaces, and the store has them without."""
    as_json = re.sub(r"^\s*(\w+) = ", r'"\1":', text)
    return {
        text,
        _SPACE_IN_JSON.sub(lambda found: found[1] or "", as_json),
        re.sub(r'"(:|,)\s+', r'"\1', text),
    }


def _in_any_case(text: str) -> set[str]:
    """SQLite knows the capitals of ASCII alone."""
    return {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}


@dataclass(frozen=True, slots=True)
class Search:
    filters: Filters = field(default_factory=Filters)
    """Only runs and times, which have an index."""
    keys: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Values of `_OWN_KEYS`, or of any key that reports group by."""
    flags: Sequence[str] = ()
    tools: Sequence[str] = ()
    """That were called."""
    needs: str | None = None
    """A tool that the gold or task needs."""
    text: str | None = None
    id: str | None = None
    """Of an exchange, which is also that of the episode that it opens."""
    in_conversation: Sequence[str] = ()
    """The exchanges that have the words in their requests, which the database cannot read."""
    one_of_each_episode: bool = False
    """Only the latest that matches."""

    def _with_words(self, text: str) -> ColumnElement[bool]:
        words = text.split()[:_MOST_WORDS]
        each = [and_(*map(self._with_text, words))] if len(words) > 1 else []
        return or_(self._with_text(text.strip() or text), *each, E.id.in_(self.in_conversation))

    def _with_text(self, text: str) -> ColumnElement[bool]:
        def holds(texts: Iterable[str], *columns: ColumnElement[Any]) -> ColumnElement[bool]:
            parts = sorted({storable(part) for one in texts for part in _in_any_case(one)})
            return or_(*(one.icontains(part, autoescape=True) for one in columns for part in parts))

        named = holds([text], E.id, E.episode_id, E.episode_name, E.case_id, E.session, E.run)
        texts = ("first_message", "last_message", "content", "said", "error", "reason")
        said = holds([text], *(details.c[name] for name in texts))
        called = holds([text], calls.c.name, calls.c.unparsed) | holds(_as_stored(text), calls.c.arguments)
        return or_(
            named,
            exists().where(details.c.exchange_id == E.id, said),
            exists().where(calls.c.exchange_id == E.id, called),
        )

    def query(self, *columns: ColumnElement[Any]) -> Select[Any]:
        grouped = [name for name in self.keys if name not in _OWN_KEYS]
        if self.needs:
            grouped.append("tool")
        grouping = Grouping(grouped, self.filters)
        query, known = grouping.rows(*columns), _OWN_KEYS | dict(zip(grouped, grouping.columns, strict=True))
        for name, values in self.keys.items():
            query = query.where(is_among(known[name], values))
        for table, column, values in ((flags, flags.c.flag, self.flags), (calls, calls.c.name, self.tools)):
            if values:
                query = query.where(exists().where(table.c.exchange_id == E.id, is_among(column, values)))
        if self.id:
            query = query.where((E.id == self.id) | (E.episode_id == self.id))
        if self.needs:
            listed = literal(" + ") + func.coalesce(known["tool"], NONE) + " + "
            query = query.where(
                listed.contains(f" + {storable(self.needs)} + ", autoescape=True), CASE_KEY.is_not(None)
            )
        if self.needs and self.keys.get("wrong") == [1]:  # and not for the sake of another tool's call
            was_right = storable(dumps(self.needs).decode()) + ":[null"
            query = query.where(~func.coalesce(scores.c.tool_stages, "").contains(was_right, autoescape=True))
        return query.where(self._with_words(self.text)) if self.text else query


def _cursor(row: Sequence[Any]) -> PageCursor:
    return PageCursor(clock.stored_us(row[0]), row[1])


def _in_conversations(database: Database, search: Search) -> list[str]:
    words, found = (search.text or "").casefold().split(), list[str]()
    with database.reading() as connection:
        latest = (
            select(E.id).where(passing(search.filters)).order_by(*_NEWEST_FIRST).limit(CONVERSATIONS_READ)
        )
        ids = connection.scalars(latest).all()
    for exchange in chain.from_iterable(in_batches(database, ids)):
        protocol = protocol_for(exchange.method, exchange.path)
        incoming = protocol and Incoming(
            exchange.path, protocol, exchange.request_body, exchange.request_headers
        )
        messages = incoming.request.messages if incoming and not incoming.problem else []
        text = "\n".join(part for one in messages for part in (one.text, *(call.raw for call in one.calls)))
        folded = text.casefold()
        if all(word in folded for word in words):
            found.append(exchange.id)
    return found


def resolved(database: Database, search: Search) -> Search:
    """A text that is an exchange's id, or its start or end, finds that one however old it is."""
    if search.text and _AN_ID.fullmatch(text := search.text.strip()):
        with suppress(ToolglassError), database.reading() as connection:
            return replace(search, text=None, id=resolve_id(connection, text))
    has_words = search.text and search.text.strip()
    return replace(search, in_conversation=_in_conversations(database, search)) if has_words else search


def _slices(
    connection: Connection, filters: Filters, cursor: PageCursor | None, patience_s: float
) -> Iterator[tuple[list[ColumnElement[bool]], PageCursor | None]]:
    """Slices of time, newest first, for so long. Each has its conditions, and where the next starts."""
    deadline, window = time.monotonic() + patience_s, passing(filters)
    while True:
        older = [E.started_at <= at_time(cursor.at_us), cursor.place > _PLACE] if cursor else []
        places = select(E.started_at, E.id).where(window, *older).order_by(E.started_at.desc())
        last = connection.execute(places.offset(_SLICE).limit(1)).first()
        # A slice takes in all that started at its last time, so it ends before every id of that time.
        cursor = PageCursor(clock.stored_us(last[0]), "") if last else None
        yield [*older, E.started_at >= at_time(cursor.at_us)] if cursor else older, cursor
        if cursor is None or time.monotonic() > deadline:
            return


def _page(
    database: Database, query: Select[Any], filters: Filters, cursor: PageCursor | None, size: int
) -> Page:
    """`query` gives the time, the id, and what to list."""
    found, further = list[Any](), None
    with database.reading() as connection:
        for within, further in _slices(connection, filters, cursor, _TIMEOUT_S):  # noqa: B007
            found += connection.execute(
                query.where(*within).order_by(*_NEWEST_FIRST).limit(size + 1 - len(found))
            )
            if len(found) > size:
                return Page([row[2] for row in found[:size]], _cursor(found[size - 1]))
    return Page([row[2] for row in found], further)


def _count(database: Database, query: Select[Any], filters: Filters) -> Matches:
    found = Matches(0, True)
    with database.reading() as connection:
        for within, further in _slices(connection, filters, None, _COUNTING_S):
            rows = query.where(*within).limit(_MOST_COUNTED - found.number).subquery()
            number = found.number + (connection.scalar(select(func.count()).select_from(rows)) or 0)
            found = Matches(number, further is None and number < _MOST_COUNTED)
            if number >= _MOST_COUNTED:
                break
    return found


def _exchanges(search: Search) -> tuple[Select[Any], Filters]:
    query = search.query(E.started_at, E.id, E.id.label("listed"))
    if search.one_of_each_episode:
        own, within = exchanges.alias("own"), replace(search, filters=replace(search.filters, runs=()))
        is_later = E.episode_id == own.c.episode_id, tuple_(own.c.started_at, own.c.id) < _PLACE
        later = within.query(E.id).where(*is_later).correlate(own)
        query = query.where(~select(own.c.id).where(own.c.id == E.id, later.exists()).exists())
    return query, search.filters


def _episodes(search: Search) -> tuple[Select[Any], Filters]:
    """The episodes with a matching exchange, by the time of their first one."""
    first, other, runs = exchanges.alias("first"), exchanges.alias("other"), Filters(runs=search.filters.runs)
    # An episode lies within one run. Left in, that filter would draw the planner away from the episode's
    # index.
    within = replace(search, filters=replace(search.filters, runs=()))
    matching = within.query(E.episode_id).where(E.episode_id == first.c.episode_id).correlate(first)
    opens = select(first.c.id).where(first.c.id == E.id, matching.exists())
    # Pruning may have taken the first turns. Asking for the parent is cheap, and rules out nearly all rows.
    earlier = exists().where(
        other.c.episode_id == E.episode_id, tuple_(other.c.started_at, other.c.id) < _PLACE
    )
    oldest = E.episode_id.is_not(None), ~exists().where(other.c.id == E.parent_id), ~earlier
    query = select(E.started_at, E.id, E.episode_id).where(passing(runs), *oldest, opens.exists())
    return query, runs


def find_exchanges(database: Database, search: Search, cursor: PageCursor | None, size: int) -> Page:
    return _page(database, *_exchanges(search), cursor, size)


def find_episodes(database: Database, search: Search, cursor: PageCursor | None, size: int) -> Page:
    return _page(database, *_episodes(search), cursor, size)


def newer_page(
    database: Database, search: Search, cursor: PageCursor, size: int, *, episodes: bool
) -> PageCursor | None:
    """The cursor of the page before this cursor's. None if that is the newest."""
    query = (_episodes if episodes else _exchanges)(search)[0]
    newer = query.where(E.started_at >= at_time(cursor.at_us), cursor.place <= _PLACE)
    with database.reading() as connection:
        row = connection.execute(newer.order_by(E.started_at, E.id).offset(size).limit(1)).first()
    return _cursor(row) if row else None


def neighbours(database: Database, run: str, episode_id: str) -> tuple[str | None, str | None]:
    """The episodes of a run that started just before and just after this one."""
    query = _episodes(Search(Filters(runs=[run])))[0]
    with database.reading() as connection:
        first = select(E.started_at, E.id).where(E.episode_id == episode_id).order_by(E.started_at, E.id)
        start = _cursor(connection.execute(first.limit(1)).one())
        at = at_time(start.at_us)
        earlier = query.where(E.started_at <= at, start.place > _PLACE).order_by(*_NEWEST_FIRST)
        later = query.where(E.started_at >= at, start.place < _PLACE).order_by(E.started_at, E.id)
        before, after = (connection.execute(one.limit(1)).first() for one in (earlier, later))
    return before.episode_id if before else None, after.episode_id if after else None


def review_counts(database: Database, search: Search) -> dict[str, int]:
    """How many of the matching decisions have been marked as right, and as wrong."""
    marks = reviews.alias("marks")
    query = search.query(marks.c.correct, func.count()).join(marks, marks.c.exchange_id == E.id)
    with database.reading() as connection:
        found: dict[int, int] = dict(map(tuple, connection.execute(query.group_by(marks.c.correct))))
    return {"right": found.get(1, 0), "wrong": found.get(0, 0)}


def count_exchanges(database: Database, search: Search) -> Matches:
    return _count(database, *_exchanges(search))


def count_episodes(database: Database, search: Search) -> Matches:
    return _count(database, *_episodes(search))
