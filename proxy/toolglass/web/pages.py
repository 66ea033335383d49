"""The dashboard's pages."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from toolglass.analysis.compare.pairing import ALL_RATES
from toolglass.analysis.reports.scorecard import Rules
from toolglass.spool.backlog import BEHIND
from toolglass.store.query import overview
from toolglass.store.query.detail import load_detail
from toolglass.store.query.guard import recorded_decisions, review_counts
from toolglass.store.query.listing import view_rows
from toolglass.store.query.report import build_report
from toolglass.store.query.search import find_episodes, find_exchanges
from toolglass.util import clock
from toolglass.util.text import storable
from toolglass.verdicts.checks.prompt import FLAG_NAMES
from toolglass.verdicts.outcomes import NAMES
from toolglass.web.exchange_view import exchange_view
from toolglass.web.params import BLAMES, CompareQuery, Scope, SearchQuery
from toolglass.web.site import CurrentSite, Site
from toolglass.web.templates import Links, render
from toolglass_adapters.wire.jsonio import JsonObject

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)

_BY = ["stack", "model", "channel"]
_CHOICES = {"outcome": NAMES, "flag": FLAG_NAMES, "blame": BLAMES, "rate": ALL_RATES}
_TURNS_LISTED = 100


def _page(
    site: Site, request: Request, name: str, query: Scope | CompareQuery, work: Callable[[], JsonObject]
) -> str:
    def stamped() -> JsonObject:
        state = {"stored": overview.stored_so_far(site.database), "at_us": clock.now_us()}
        return state | {"names": overview.recent_names(site.database)} | work()

    data, pending = site.background.get((name, request.url.query), stamped)
    given = query.model_dump(exclude_defaults=True)
    shared = {"page": name, "query": query, "given": given, "choices": _CHOICES, "base_url": site.base_url}
    return render(f"{name}.html", **shared, data=data, pending=pending, behind=site.is_behind and BEHIND)


def _reported(site: Site, query: Scope, rules: Rules | None) -> JsonObject:
    asked = query.filters()
    filters = asked if query.since else overview.recent(site.database, asked)
    report = build_report(site.database, filters, _BY, "default", "beta", rules)
    shortened = filters.since_us if filters != asked else None
    return {"report": report, "links": Links(filters), "shortened": shortened, "recent": overview.RECENT}


@router.get("/")
def home(site: CurrentSite, request: Request, query: Annotated[Scope, Query()]) -> str:
    def work() -> JsonObject:
        found = _reported(site, query, None)
        return found | {"timeline": overview.timeline(site.database, found["links"].scope)}

    return _page(site, request, "overview", query, work)


@router.get("/scores")
def scores(site: CurrentSite, request: Request, query: Annotated[Scope, Query()]) -> str:
    return _page(
        site, request, "scores", query, lambda: _reported(site, query, site.settings.scorecard.rules())
    )


@router.get("/exchanges")
def exchanges(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    def work() -> JsonObject:
        page = find_exchanges(site.database, query.search(), *query.page())
        return {
            "rows": [row for batch in view_rows(site.database, page.ids) for row in batch],
            "next": page.next,
        }

    return _page(site, request, "exchanges", query, work)


@router.get("/exchanges/{exchange_id:path}")
def exchange(site: CurrentSite, exchange_id: str) -> str:
    detail = load_detail(site.database, storable(exchange_id))
    episodes = overview.episode_rows(
        site.database, [detail.row["episode_id"]] if detail.row["episode_id"] else []
    )
    guard = recorded_decisions(site.database, [detail.exchange.id]).get(detail.exchange.id)
    return render("exchange.html", page="exchanges", episodes=episodes, guard=guard, **exchange_view(detail))


@router.get("/episodes")
def episodes(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    def work() -> JsonObject:
        page = find_episodes(site.database, query.search(), *query.page())
        return {"rows": overview.episode_rows(site.database, page.ids), "next": page.next}

    return _page(site, request, "episodes", query, work)


@router.get("/review")
def review(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    def work() -> JsonObject:
        queue = query.model_copy(
            update={"guard": query.guard or ["review"], "reviewed": bool(query.reviewed)}
        )
        page = find_exchanges(site.database, queue.search(), *query.page())
        decisions = recorded_decisions(site.database, page.ids)
        rows = [
            row | {"guard": decisions[row["id"]]}
            for batch in view_rows(site.database, page.ids)
            for row in batch
        ]
        return {
            "rows": rows,
            "next": page.next,
            "marks": review_counts(site.database),
            "query": request.url.query,
        }

    return _page(site, request, "review", query, work)


@router.get("/compare")
def compare(site: CurrentSite, request: Request, query: Annotated[CompareQuery, Query()]) -> str:
    def work() -> JsonObject:
        found = site.comparison(query) if query.a or query.b else None
        turns = found.transitions.get((query.was or "", query.became or ""), []) if found else []
        ids = list({one for both in turns[:_TURNS_LISTED] for one in both})
        rows = {row["id"]: row for batch in view_rows(site.database, ids) for row in batch}
        listed = [(rows[a], rows[b]) for a, b in turns[:_TURNS_LISTED] if a in rows and b in rows]
        return {"comparison": found, "turns": listed, "unlisted": len(turns) - len(listed)}

    return _page(site, request, "compare", query, work)
