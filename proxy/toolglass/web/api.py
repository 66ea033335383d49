"""The JSON API. Its objects are those that the commands print."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from toolglass.errors import NotFoundError
from toolglass.spool.backlog import BEHIND
from toolglass.store.query import overview
from toolglass.store.query.detail import load_detail
from toolglass.store.query.listing import view_rows
from toolglass.store.query.report import build_report
from toolglass.store.query.search import Page, find_episodes, find_exchanges
from toolglass.util import parsing
from toolglass.util.jsonout import as_json
from toolglass.util.text import storable
from toolglass.web.params import CompareQuery, ReportQuery, Scope, SearchQuery
from toolglass.web.site import CurrentSite
from toolglass_adapters.wire.jsonio import JsonObject


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return as_json(content, None).encode()


router = APIRouter(prefix="/api", default_response_class=Json)


def _paged(page: Page, items: list[JsonObject]) -> Json:
    return Json({"items": items, "next": page.next and str(page.next)})


@router.get("/exchanges")
def exchanges(site: CurrentSite, query: Annotated[SearchQuery, Query()]) -> Json:
    """Rows of `v_exchanges` with their `flags`, newest first. Follow `next` until it is null."""
    page = find_exchanges(site.database, query.search(), *query.page())
    return _paged(page, [row for batch in view_rows(site.database, page.ids) for row in batch])


@router.get("/exchanges/{exchange_id:path}")
def exchange(site: CurrentSite, exchange_id: str) -> Json:
    """As `toolglass show --format json`."""
    return Json(load_detail(site.database, storable(exchange_id)).as_json())


@router.get("/bodies/{name}/{exchange_id:path}", response_class=Response)
def body(
    site: CurrentSite, name: Literal["request", "response", "sent", "delivered"], exchange_id: str
) -> Response:
    """One body's bytes, as a download."""
    found = load_detail(site.database, storable(exchange_id)).body(name)
    saved = {"content-disposition": f'attachment; filename="{name}.txt"'}
    return Response(found, headers=saved, media_type="application/octet-stream")


@router.get("/episodes")
def episodes(site: CurrentSite, query: Annotated[SearchQuery, Query()]) -> Json:
    """The episodes that have a matching exchange, each with its first 400 `attempts`."""
    page = find_episodes(site.database, query.search(), *query.page())
    return _paged(page, overview.episode_rows(site.database, page.ids))


@router.get("/episodes/{episode_id:path}")
def episode(site: CurrentSite, episode_id: str) -> Json:
    """One episode, with all its `attempts`."""
    if not (found := overview.episode_rows(site.database, [storable(episode_id)], longest=2**31 - 1)):
        raise NotFoundError(f"no episode has the id {episode_id!r}")
    return Json(found[0])


@router.get("/report")
def report(site: CurrentSite, query: Annotated[ReportQuery, Query()]) -> Json:
    """As `toolglass report --format json`."""
    rules = site.settings.scorecard.rules() if query.scorecard else None
    ci = query.ci or ("bootstrap" if query.rule == "paper" else "beta")
    found = build_report(site.database, query.filters(), parsing.keys(query.by), query.rule, ci, rules)
    return Json(found.as_json() | {"notes": [BEHIND] * site.is_behind + found.notes()})


@router.get("/compare")
def compare(site: CurrentSite, query: Annotated[CompareQuery, Query()]) -> Json:
    """As `toolglass compare --format json`."""
    return Json(site.comparison(query).as_json())


@router.get("/timeline")
def timeline(site: CurrentSite, query: Annotated[Scope, Query()]) -> Json:
    """Blame and latency in `buckets` of `step_us` microseconds, and the `changes` of stack version."""
    found = overview.timeline(site.database, query.filters())
    return Json(asdict(found) if found else {"step_us": None, "buckets": [], "changes": []})


@router.get("/status")
def status(site: CurrentSite) -> Json:
    """`stored` grows with every exchange, so it is a cheap thing to poll. With `behind`, more are waiting."""
    stored = overview.stored_so_far(site.database)
    return Json({"stored": stored, "behind": site.is_behind, "base_url": site.base_url})
