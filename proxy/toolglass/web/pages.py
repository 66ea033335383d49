"""The dashboard's pages."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from toolglass.analysis.compare.pairing import COMPARED_RATES
from toolglass.api import browse
from toolglass.util import clock
from toolglass.util.text import storable
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import NAMES
from toolglass.web import strips
from toolglass.web.exchange_view import exchange_view
from toolglass.web.hints import hints_for
from toolglass.web.params import BLAMES, CompareQuery, ReviewQuery, Scope, SearchQuery, TimelineQuery
from toolglass.web.site import CurrentSite, Site
from toolglass.web.templates import Links
from toolglass_adapters.wire.jsonio import JsonObject

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)

_CHOICES = {"outcome": NAMES, "flag": FLAGS, "blame": BLAMES, "rate": COMPARED_RATES}
_TURNS_LISTED = 100
_WITH_FORMS = ("overview", "exchanges", "episodes", "scores", "compare", "review")


def _page(
    site: Site, request: Request, name: str, query: Scope | CompareQuery, work: Callable[[], JsonObject]
) -> str:
    def stamped() -> JsonObject:
        state = {"stored": browse.stored_count(site.store), "at_us": clock.now_us()}
        revised, names = browse.revised_count(site.store), browse.suggested_names(site.store)
        unknown = browse.unknown_runs(site.store, query.run) if isinstance(query, Scope) else []
        hints = list(hints_for(query, names, unknown)) if isinstance(query, Scope) else []
        return state | {"revised": revised, "names": names, "hints": hints, "unknown_runs": unknown} | work()

    data, pending = site.background.get((name, request.url.query), stamped)
    given, behind = (
        query.model_dump(exclude_defaults=True, exclude={"marked"}),
        browse.backlog_warning(site.store),
    )
    return site.render(
        name, given=given, choices=_CHOICES, data=data, pending=pending, behind=behind, problem=None
    )


def form_with_its_problem(site: Site, request: Request, problem: str) -> str | None:
    """The page that was asked for, with its form as it was filled in. None if it has no form."""
    name, asked = request.url.path.removeprefix("/") or "overview", request.query_params
    if request.method != "GET" or name not in _WITH_FORMS:
        return None
    given = {key: values for key in asked if (values := list(filter(None, asked.getlist(key))))}
    given.pop("cursor", None)
    return site.render(name, given=given, choices=_CHOICES, data=None, problem=problem)


def _listed(site: Site, query: SearchQuery, search: browse.Search, *, episodes: bool = False) -> JsonObject:
    page, matches, newer = browse.listing(site.store, search, *query.page(), of_episodes=episodes)
    return page._asdict() | {"matches": matches, "newer": newer, "conversations": browse.CONVERSATIONS_READ}


def _reported(site: Site, query: Scope, *, scorecard: bool) -> JsonObject:
    asked = query.filters()
    report, recent = browse.page_report(site.store, asked, shorten=not query.since, scorecard=scorecard)
    shortened = report.filters.since_us if report.filters != asked else None
    return {"report": report, "links": Links(report.filters, asked), "shortened": shortened, "recent": recent}


@router.get("/")
def home(site: CurrentSite, request: Request, query: Annotated[TimelineQuery, Query()]) -> str:
    def work() -> JsonObject:
        found = _reported(site, query, scorecard=False)
        scope = query.filters() if query.cause else found["links"].scope
        return found | {
            "timeline": browse.timeline(site.store, scope, query.cause),
            "chart_links": Links(scope),
        }

    return _page(site, request, "overview", query, work)


@router.get("/scores")
def scores(site: CurrentSite, request: Request, query: Annotated[Scope, Query()]) -> str:
    return _page(site, request, "scores", query, lambda: _reported(site, query, scorecard=True))


@router.get("/exchanges")
def exchanges(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    return _page(site, request, "exchanges", query, lambda: _listed(site, query, query.search()))


@router.get("/exchanges/{exchange_id:path}")
def exchange(site: CurrentSite, exchange_id: str, whole: bool = False) -> str:
    revised, detail = browse.revised_count(site.store), site.store.show(exchange_id)
    episode = (
        browse.whole_episode(site.store, episode_id) if (episode_id := detail.row["episode_id"]) else None
    )
    guard = browse.guard_decisions(site.store, [detail.exchange.id]).get(detail.exchange.id)
    return site.render(
        "exchange",
        page="exchanges",
        episode=episode,
        around=episode and strips.window(episode["attempts"], detail.exchange.id),
        task=detail.task,
        guard=guard,
        revised=revised,
        **exchange_view(detail, whole=whole),
    )


@router.get("/episodes")
def episodes(site: CurrentSite, request: Request, query: Annotated[SearchQuery, Query()]) -> str:
    return _page(
        site, request, "episodes", query, lambda: _listed(site, query, query.search(), episodes=True)
    )


@router.get("/episodes/{episode_id:path}")
def episode(site: CurrentSite, episode_id: str, part: Annotated[int, Query(ge=1)] = 1) -> str:
    found = browse.whole_episode(site.store, episode_id)
    parts = math.ceil(len(found["attempts"]) / _TURNS_LISTED)
    part = min(part, parts)
    steps = found["attempts"][(part - 1) * _TURNS_LISTED : part * _TURNS_LISTED]
    rows = {row["id"]: row for row in browse.exchange_rows(site.store, [step["id"] for step in steps])}
    return site.render(
        "episode",
        page="episodes",
        episode=found,
        turns=[(step, rows[step["id"]]) for step in steps if step["id"] in rows],
        part=part,
        parts=parts,
        neighbours=browse.neighbouring_episodes(site.store, found),
    )


@router.get("/review")
def review(site: CurrentSite, request: Request, query: Annotated[ReviewQuery, Query()]) -> str:
    def work() -> JsonObject:
        # What is marked on an exchange's own page can be any decision.
        wanted = query.guard or ([] if query.reviewed else ["review"])
        search = query.model_copy(update={"guard": wanted, "reviewed": bool(query.reviewed)}).search()
        is_a_queue = not (query.reviewed or query.episode_id)
        found = _listed(site, query, replace(search, one_of_each_episode=is_a_queue))
        marked = [storable(query.marked)] if query.marked else []
        decisions = browse.guard_decisions(site.store, [*marked, *(row["id"] for row in found["rows"])])
        return found | {
            "decisions": decisions,
            "marked": next((one for one in marked if one in decisions), None),
            "marks": browse.guard_reviews(site.store, query.model_copy(update={"reviewed": None}).search()),
            "is_a_queue": is_a_queue,
        }

    return _page(site, request, "review", query, work)


@router.get("/compare")
def compare(site: CurrentSite, request: Request, query: Annotated[CompareQuery, Query()]) -> str:
    def work() -> JsonObject:
        found = site.comparison(query) if query.a or query.b else None
        turns = found.transitions.get((query.was or "", query.became or ""), []) if found else []
        cases = [*found.to_wrong[:_TURNS_LISTED], *found.to_right[:_TURNS_LISTED]] if found else []
        ids = list({one for both in (*turns[:_TURNS_LISTED], *(case[1:] for case in cases)) for one in both})
        rows = {row["id"]: row for row in browse.exchange_rows(site.store, ids)}
        listed = [(rows[a], rows[b]) for a, b in turns[:_TURNS_LISTED] if a in rows and b in rows]
        of_tasks = browse.episode_rows(
            site.store, list({row["episode_id"] for row in rows.values() if row["task"]})
        )
        return {
            "comparison": found,
            "rows": rows,
            "requests": {one["id"]: one["first_message"] for one in of_tasks},
            "turns": listed,
            "unlisted": len(turns) - len(listed),
        }

    return _page(site, request, "compare", query, work)
