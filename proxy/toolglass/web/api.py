"""The JSON API. Its objects are those that the commands print."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from toolglass.analysis.detail.curl import download_name
from toolglass.api import browse
from toolglass.util.jsonout import as_json
from toolglass.web.params import CompareQuery, ReportQuery, SearchQuery, TimelineQuery
from toolglass.web.site import CurrentSite


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return as_json(content, None).encode()


router = APIRouter(prefix="/api", default_response_class=Json)


def _paged(page: browse.Listing) -> Json:
    return Json({"items": page.rows, "next": page.next and str(page.next)})


@router.get("/exchanges")
def exchanges(site: CurrentSite, query: Annotated[SearchQuery, Query()]) -> Json:
    """Rows of `v_exchanges` with their `flags` and `score`, newest first. Follow `next` until it is null."""
    return _paged(browse.search_exchanges(site.store, query.search(), *query.page()))


@router.get("/exchanges/{exchange_id:path}")
def exchange(site: CurrentSite, exchange_id: str) -> Json:
    """As `toolglass show --format json`."""
    return Json(site.store.show(exchange_id).as_json())


@router.get("/bodies/{name}/{exchange_id:path}", response_class=Response)
def body(
    site: CurrentSite, name: Literal["request", "response", "sent", "delivered"], exchange_id: str
) -> Response:
    """One body's bytes, as a download."""
    detail = site.store.show(exchange_id)
    saved = {"content-disposition": f'attachment; filename="{download_name(detail.exchange.id, name)}"'}
    return Response(detail.body(name), headers=saved, media_type="application/octet-stream")


@router.get("/episodes")
def episodes(site: CurrentSite, query: Annotated[SearchQuery, Query()]) -> Json:
    """The episodes that have a matching exchange, each with its first 400 `attempts`."""
    return _paged(browse.search_episodes(site.store, query.search(), *query.page()))


@router.get("/episodes/{episode_id:path}")
def episode(site: CurrentSite, episode_id: str) -> Json:
    """One episode, with all its `attempts`."""
    return Json(browse.whole_episode(site.store, episode_id))


@router.get("/report")
def report(site: CurrentSite, query: Annotated[ReportQuery, Query()]) -> Json:
    """As `toolglass report --format json`."""
    found = site.store.report(**query.model_dump(exclude={"since"}), since=query.start)
    behind = browse.backlog_warning(site.store)
    return Json(found.as_json() | {"notes": [behind, *found.notes()] if behind else found.notes()})


@router.get("/compare")
def compare(site: CurrentSite, query: Annotated[CompareQuery, Query()]) -> Json:
    """As `toolglass compare --format json`."""
    return Json(site.comparison(query).as_json())


@router.get("/timeline")
def timeline(site: CurrentSite, query: Annotated[TimelineQuery, Query()]) -> Json:
    """Blame and latency in `buckets` of `step_us` microseconds, and the `changes` of stack version."""
    found = browse.timeline(site.store, query.filters(), query.cause)
    return Json(asdict(found) if found else {"step_us": None, "buckets": [], "changes": []})


@router.get("/status")
def status(site: CurrentSite) -> Json:
    """`stored` grows with every exchange, and `revised` when a verdict changes. They are cheap to poll.

    With `behind`, more are waiting. `pending` counts those whose evidence the witness is still gathering.
    `learned` has the channel that `auto` has found for each upstream, model and API.
    """
    stored, behind = browse.stored_count(site.store), browse.backlog_warning(site.store)
    return Json(
        {
            "stored": stored,
            "revised": browse.revised_count(site.store),
            "behind": bool(behind),
            "pending": browse.pending_evidence(site.store),
            "learned": browse.learned(site.store),
            "base_url": site.base_url,
        }
    )
