"""The dashboard's pages."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from toolglass.analysis.compare.pairing import ALL_RATES
from toolglass.api import browse
from toolglass.util import clock
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import NAMES
from toolglass.web.exchange_view import exchange_view
from toolglass.web.params import BLAMES, CompareQuery, Scope, SearchQuery
from toolglass.web.site import CurrentSite, Site
from toolglass.web.templates import Links, render
from toolglass_adapters.wire.jsonio import JsonObject

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)

_CHOICES = {"outcome": NAMES, "flag": FLAGS, "blame": BLAMES, "rate": ALL_RATES}
_TURNS_LISTED = 100


def _page(
    site: Site, request: Request, name: str, query: Scope | CompareQuery, work: Callable[[], JsonObject]
) -> str:
    def stamped() -> JsonObject:
        state = {"stored": browse.stored_count(site.store), "at_us": clock.now_us()}
        return state | {"names": browse.suggested_names(site.store)} | work()

    data, pending = site.background.get((name, request.url.query), stamped)
    given = query.model_dump(exclude_defaults=True)
    shared = {"page": name, "query": query, "given": given, "choices": _CHOICES, "base_url": site.base_url}
    return render(
        f"{name}.html", **shared, data=data, pending=pending, behind=browse.backlog_warning(site.store)
    )


def _reported(site: Site, query: Scope, *, scorecard: bool) -> JsonObject:
    asked = query.filters()
    report, recent = browse.page_report(site.store, asked, shorten=not query.since, scorecard=scorecard)
    shortened = report.filters.since_us if report.filters != asked else None
    return {"report": report, "links": Links(report.filters), "shortened": shortened, "recent": recent}


@router.get("/")
def home(site: CurrentSite, request: Request, query: Annotated[Scope, Query()]) -> str:
    def work() -> JsonObject:
        found = _reported(site, query, scorecard=False)
        return found | {"timeline": browse.timeline(site.store, found["links"].scope)}

    return _page(site, request, "overview", query, work)


@router.get("/scores")
def scores(site: CurrentSite, request: Request, query: Annotated[Scope, Query()]) -> str:
    return _page(site, request, "scores", query, lambda: _reported(site, query, scorecard=True))


@router.get("/exchanges")
def exchanges(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    def work() -> JsonObject:
        return browse.search_exchanges(site.store, query.search(), *query.page())._asdict()

    return _page(site, request, "exchanges", query, work)


@router.get("/exchanges/{exchange_id:path}")
def exchange(site: CurrentSite, exchange_id: str) -> str:
    detail = site.store.show(exchange_id)
    episodes = browse.episode_rows(site.store, [detail.row["episode_id"]] if detail.row["episode_id"] else [])
    guard = browse.guard_decisions(site.store, [detail.exchange.id]).get(detail.exchange.id)
    return render("exchange.html", page="exchanges", episodes=episodes, guard=guard, **exchange_view(detail))


@router.get("/episodes")
def episodes(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    def work() -> JsonObject:
        return browse.search_episodes(site.store, query.search(), *query.page())._asdict()

    return _page(site, request, "episodes", query, work)


@router.get("/review")
def review(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    def work() -> JsonObject:
        queue = query.model_copy(
            update={"guard": query.guard or ["review"], "reviewed": bool(query.reviewed)}
        )
        page = browse.search_exchanges(site.store, queue.search(), *query.page())
        decisions = browse.guard_decisions(site.store, [row["id"] for row in page.rows])
        rows = [row | {"guard": decisions[row["id"]]} for row in page.rows]
        return {
            "rows": rows,
            "next": page.next,
            "marks": browse.guard_reviews(site.store),
            "query": request.url.query,
        }

    return _page(site, request, "review", query, work)


@router.get("/compare")
def compare(site: CurrentSite, request: Request, query: Annotated[CompareQuery, Query()]) -> str:
    def work() -> JsonObject:
        found = site.comparison(query) if query.a or query.b else None
        turns = found.transitions.get((query.was or "", query.became or ""), []) if found else []
        ids = list({one for both in turns[:_TURNS_LISTED] for one in both})
        rows = {row["id"]: row for row in browse.exchange_rows(site.store, ids)}
        listed = [(rows[a], rows[b]) for a, b in turns[:_TURNS_LISTED] if a in rows and b in rows]
        return {"comparison": found, "turns": listed, "unlisted": len(turns) - len(listed)}

    return _page(site, request, "compare", query, work)
