"""What the dashboard and its JSON API ask, beside the public operations."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.report import Report
from toolglass.analysis.reports.timeline import Timeline
from toolglass.api.handle import Handle
from toolglass.api.report import report_of
from toolglass.config.location import spool_dir
from toolglass.errors import NotFoundError
from toolglass.experiments.tasks import GENERATORS
from toolglass.spool.activity import pending_in
from toolglass.spool.lessons import lessons_in
from toolglass.spool.reader import BEHIND, is_behind
from toolglass.store.query import overview
from toolglass.store.query.exchanges import scored_rows
from toolglass.store.query.guard import recorded_decisions, review_counts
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
    newer_page,
    resolved,
)
from toolglass.util.text import storable
from toolglass_adapters.wire.jsonio import JsonObject

__all__ = ["CONVERSATIONS_READ", "GENERATORS", "Matches", "PageCursor", "Search"]


class Listing(NamedTuple):
    """One page of a search."""

    rows: list[JsonObject]
    next: PageCursor | None


def exchange_rows(handle: Handle, ids: Sequence[str]) -> list[JsonObject]:
    """Rows of `v_exchanges` with their `flags` and `score`, in the order of `ids`."""
    with handle.connected() as database:
        return list(scored_rows(database, ids))


def episode_rows(handle: Handle, ids: Sequence[str]) -> list[JsonObject]:
    with handle.connected() as database:
        return overview.episode_rows(database, ids)


def whole_episode(handle: Handle, episode_id: str) -> JsonObject:
    with handle.connected() as database:
        if found := overview.episode_rows(database, [storable(episode_id)], longest=2**31 - 1):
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


def newer_than(
    handle: Handle, search: Search, cursor: PageCursor, size: int, *, episodes: bool
) -> PageCursor | None:
    with handle.connected() as database:
        return newer_page(database, resolved(database, search), cursor, size, episodes=episodes)


def count_matches(handle: Handle, search: Search, *, episodes: bool = False) -> Matches:
    with handle.connected() as database:
        return (count_episodes if episodes else count_exchanges)(database, resolved(database, search))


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


def guard_reviews(handle: Handle) -> dict[str, int]:
    with handle.connected() as database:
        return review_counts(database)


def backlog_warning(handle: Handle) -> str | None:
    """A warning if the spool holds exchanges that the database should have taken by now."""
    return BEHIND if is_behind(spool_dir(handle.settings)) else None


def pending_evidence(handle: Handle) -> int:
    return pending_in(spool_dir(handle.settings))


def learned(handle: Handle) -> list[JsonObject]:
    keys = ("upstream", "model", "protocol", "channel", "cause")
    return [{key: getattr(one, key) for key in keys} for one in lessons_in(spool_dir(handle.settings))]


def was_locked_out(handle: Handle, runs: list[str], since_us: int) -> bool:
    with handle.connected() as database:
        return has_unauthorized(database, runs, since_us)


def runs_through(handle: Handle, url: str, since_us: int) -> list[str]:
    with handle.connected() as database:
        return runs_relayed_by(database, url, since_us)
