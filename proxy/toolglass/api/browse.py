"""What the dashboard and its JSON API ask, beside the public operations."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass.analysis.filters import NONE, Filters
from toolglass.analysis.reports.report import Report
from toolglass.analysis.reports.timeline import Timeline
from toolglass.api.handle import Handle
from toolglass.api.report import report_of
from toolglass.config.location import spool_dir
from toolglass.errors import NotFoundError
from toolglass.spool.activity import pending_in
from toolglass.spool.lessons import lessons_in
from toolglass.spool.reader import BEHIND, is_behind
from toolglass.store.query import episodes, overview, runs
from toolglass.store.query.exchanges import scored_rows
from toolglass.store.query.guard import recorded_decisions
from toolglass.store.query.runs import has_unauthorized, runs_relayed_by
from toolglass.store.query.search import (
    CONVERSATIONS_READ,
    Matches,
    PageCursor,
    Search,
    count_episodes,
    count_exchanges,
    find_episodes,
    find_exchanges,
    neighbours,
    newer_page,
    resolved,
    review_counts,
)
from toolglass.store.query.tasks import tasks_of_episodes
from toolglass.util.text import storable
from toolglass_adapters.wire.jsonio import JsonObject

__all__ = ["CONVERSATIONS_READ", "Matches", "PageCursor", "Search"]


class Listing(NamedTuple):
    """One page of a search."""

    rows: list[JsonObject]
    next: PageCursor | None


def exchange_rows(handle: Handle, ids: Sequence[str]) -> list[JsonObject]:
    """Rows of `v_exchanges` with their `flags`, `score` and `task`, in the order of `ids`."""
    with handle.connected() as database:
        rows = list(scored_rows(database, ids))
        with database.reading() as connection:
            tasks = tasks_of_episodes(connection, [row["episode_id"] for row in rows])
    return [row | {"task": tasks.get(row["episode_id"])} for row in rows]


def episode_rows(handle: Handle, ids: Sequence[str]) -> list[JsonObject]:
    with handle.connected() as database:
        return episodes.episode_rows(database, ids)


def whole_episode(handle: Handle, episode_id: str) -> JsonObject:
    with handle.connected() as database:
        if found := episodes.episode_rows(database, [storable(episode_id)], longest=2**31 - 1):
            return found[0]
    raise NotFoundError(f"no episode has the id {episode_id!r}")


def search_exchanges(handle: Handle, search: Search, cursor: PageCursor | None, size: int) -> Listing:
    with handle.connected() as database:
        page = find_exchanges(database, resolved(database, search), cursor, size)
    return Listing(exchange_rows(handle, page.ids), page.next)


def search_episodes(handle: Handle, search: Search, cursor: PageCursor | None, size: int) -> Listing:
    with handle.connected() as database:
        page = find_episodes(database, resolved(database, search), cursor, size)
    return Listing(episode_rows(handle, page.ids), page.next)


def listing(
    handle: Handle, search: Search, cursor: PageCursor | None, size: int, *, of_episodes: bool
) -> tuple[Listing, Matches, PageCursor | None]:
    """A page of a search, how many match in all, and the cursor of the page before it."""
    with handle.connected() as database:
        search = resolved(database, search)
        page = (find_episodes if of_episodes else find_exchanges)(database, search, cursor, size)
        matches = Matches(len(page.ids), is_all=True)
        if cursor or page.next:
            matches = (count_episodes if of_episodes else count_exchanges)(database, search)
            matches = matches._replace(number=max(matches.number, len(page.ids)))
        newer = cursor and newer_page(database, search, cursor, size, episodes=of_episodes)
    rows = (episode_rows if of_episodes else exchange_rows)(handle, page.ids)
    return Listing(rows, page.next), matches, newer


def neighbouring_episodes(handle: Handle, episode: JsonObject) -> tuple[str | None, str | None]:
    """The ids of those that started just before and just after it, in its run."""
    with handle.connected() as database:
        return neighbours(database, episode["run"] or NONE, episode["id"])


def unknown_runs(handle: Handle, names: Sequence[str]) -> list[str]:
    with handle.connected() as database, database.reading() as connection:
        return runs.unknown_runs(connection, names)


def page_report(handle: Handle, filters: Filters, *, shorten: bool, scorecard: bool) -> tuple[Report, int]:
    """A page's report, and the most exchanges that it covers if it may `shorten` the span of time."""
    with handle.connected() as database:
        scope = overview.recent(database, filters) if shorten else filters
        rules = handle.settings.scorecard if scorecard else None
        return report_of(database, scope, scorecard=rules, whole=filters), overview.RECENT


def timeline(handle: Handle, filters: Filters, cause: str | None = None) -> Timeline | None:
    with handle.connected() as database:
        return overview.timeline(database, filters, cause)


def stored_count(handle: Handle) -> int:
    """A number that grows with every exchange that is stored."""
    with handle.connected() as database:
        return overview.stored_so_far(database)


def revised_count(handle: Handle) -> int:
    """A number that grows whenever a stored verdict changes."""
    with handle.connected() as database, database.reading() as connection:
        return overview.last_revision(connection)


def suggested_names(handle: Handle) -> dict[str, list[str]]:
    with handle.connected() as database:
        return overview.recent_names(database)


def guard_decisions(handle: Handle, ids: Sequence[str]) -> dict[str, JsonObject]:
    with handle.connected() as database:
        return recorded_decisions(database, ids)


def guard_reviews(handle: Handle, search: Search) -> dict[str, int]:
    with handle.connected() as database:
        return review_counts(database, resolved(database, search))


def backlog_warning(handle: Handle) -> str | None:
    """A warning if the spool holds exchanges that the database should have taken by now."""
    return BEHIND if is_behind(spool_dir(handle.settings)) else None


def pending_evidence(handle: Handle) -> int:
    return pending_in(spool_dir(handle.settings))


def learned(handle: Handle) -> list[JsonObject]:
    keys = ("upstream", "model", "protocol", "channel", "cause")
    return [{key: getattr(one, key) for key in keys} for one in lessons_in(spool_dir(handle.settings))]


def was_locked_out(handle: Handle, names: list[str], since_us: int) -> bool:
    with handle.connected() as database:
        return has_unauthorized(database, names, since_us)


def runs_through(handle: Handle, url: str, since_us: int) -> list[str]:
    with handle.connected() as database:
        return runs_relayed_by(database, url, since_us)
