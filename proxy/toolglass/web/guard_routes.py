"""The guard's API, and its queue of decisions to review."""

import time
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs

from fastapi import APIRouter, Query
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator

from toolglass.api import guard
from toolglass.episodes.guard import Decision, Signals, decide, signals_of
from toolglass.errors import NotFoundError
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import NAMES
from toolglass.web.api import Json
from toolglass.web.params import among
from toolglass.web.site import CurrentSite, Site
from toolglass.web.templates import exchange_path, url
from toolglass_adapters.protocols import CHAT

router = APIRouter()

_RECORDING_S = 2
Number = Annotated[int, Field(ge=0, lt=2**31)]


class Step(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    exchange_id: str | None = Field(
        None, description="A reply's X-Toolglass-Id. Give this alone, or describe the step"
    )
    outcome: Annotated[str, among(NAMES)] | None = None
    flags: list[Annotated[str, among(FLAGS)]] = []
    status: Annotated[int, Field(ge=100, lt=1000)] | None = None
    messages: list[dict[str, Any]] = Field(
        [], description="The history, as in Chat Completions. It gives the three counts"
    )
    turns: Number | None = Field(None, description="The turns so far")
    repeats: Number | None = Field(None, description="How often in a row the same step has come")
    tool_errors: Number | None = Field(None, description="The steps in a row whose results were errors")

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys()
        if not given or ("exchange_id" in given and len(given) > 1):
            raise ValueError("give `exchange_id` alone, or else describe the step")
        if not all(isinstance(message.get("role"), str) for message in self.messages):
            raise ValueError("each of `messages` needs a role")
        return self

    def signals(self) -> Signals:
        found = signals_of(CHAT.read_request({"messages": self.messages}).messages)
        return found._replace(**self.model_dump(include=set(Signals._fields), exclude_none=True))


def _recorded(site: Site, exchange_id: str) -> tuple[Decision, Signals]:
    """A harness asks as soon as it has the reply, which is a moment before the recorder has stored it."""
    deadline = time.monotonic() + _RECORDING_S
    while True:
        try:
            return guard.decision_for(site.store, exchange_id)
        except NotFoundError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@router.post("/api/eval")
def evaluate(site: CurrentSite, step: Step) -> Json:
    """The guard's `decision`, `score` and `reason`, and the `signals` behind them. Nothing is stored."""
    if step.exchange_id is not None:
        found, signals = _recorded(site, step.exchange_id)
    else:
        signals = step.signals()
        found = decide(signals, site.store.settings.guard, step.outcome, step.flags, step.status)
    return Json({**found._asdict(), "signals": signals._asdict()})


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    correct: bool


@router.post("/api/reviews/{exchange_id:path}")
def review(site: CurrentSite, exchange_id: str, given: Review) -> Json:
    """Marks the guard's decision on an exchange as right or wrong."""
    whole_id = guard.review(site.store, exchange_id, given.correct)
    return Json({"exchange_id": whole_id, "correct": given.correct})


@router.delete("/api/reviews/{exchange_id:path}")
def undo_review(site: CurrentSite, exchange_id: str) -> Json:
    """Takes the mark off the guard's decision."""
    return Json({"exchange_id": guard.review(site.store, exchange_id, None), "correct": None})


@router.post("/review", include_in_schema=False)
def review_in_a_page(
    site: CurrentSite,
    exchange_id: Annotated[str, Query(alias="id")],
    correct: bool | None = None,
    query: str = "",
    to: Literal["review", "exchange"] = "review",
) -> RedirectResponse:
    """Without `correct`, it takes the mark off."""
    whole_id = guard.review(site.store, exchange_id, correct)
    if to == "exchange":
        return RedirectResponse(f"{exchange_path(whole_id)}#guard", 303)
    return RedirectResponse(url("/review", **parse_qs(query) | {"marked": [whole_id]}), 303)
