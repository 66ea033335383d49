"""The parameters of pages and of the API. A form sends its empty fields too, and they mean nothing."""

from collections.abc import Collection
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from toolglass.analysis.filters import NONE, SENDER_KEYS, Filters
from toolglass.analysis.reports.tasks import TASK_STAGES
from toolglass.analysis.scoring.turn import STAGES
from toolglass.api.browse import PageCursor, Search
from toolglass.api.handle import filters_from
from toolglass.api.report import IntervalMethod, Rule
from toolglass.episodes.guard import Action
from toolglass.util import defaults
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import NAMES
from toolglass_adapters.model.codes import Blame
from toolglass_adapters.stacks import STACKS

BLAMES = (*map(str, Blame), "none")
_AS_THEY_ARE = (
    "stack_version",
    "upstream",
    "protocol",
    "replay",
    "episode",
    "episode_id",
    "case",
    "suite",
)


def among(known: Collection[str]) -> Any:
    """A validator for one of the known values. Plug-ins may add to those later."""

    def checked(value: str) -> str:
        if value not in known:
            raise ValueError(f"{value!r} is not one of {', '.join(known)}")
        return value

    return AfterValidator(checked)


class _Query(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=1000)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        lists = {
            key: [one for one in value if one != ""]
            for key, value in given.items()
            if isinstance(value, list)
        }
        return {key: value for key, value in (given | lists).items() if value != ""}


class Scope(_Query):
    run: list[str] = []
    model: list[str] = []
    channel: list[str] = []
    harness: list[str] = []
    session: list[str] = []
    purpose: list[str] = []
    client: list[str] = []
    replica: list[str] = []
    since: str | None = Field(
        None, description="An age such as 30m, 12h or 7d, an ISO date or time in UTC, or `all`"
    )
    until: str | None = None

    @property
    def start(self) -> str | None:
        return None if self.since == "all" else self.since

    def filters(self) -> Filters:
        senders = {name: getattr(self, name) for name in SENDER_KEYS}
        return filters_from(self.run, self.model, self.channel, self.start, self.until, **senders)


class TimelineQuery(Scope):
    cause: str | None = Field(None, description="Only the exchanges of a finding's `cause`")


class ReportQuery(Scope):
    by: str = defaults.BY
    rule: Rule = defaults.RULE
    ci: IntervalMethod | None = None
    scorecard: bool = False


class SearchQuery(Scope):
    outcome: list[Annotated[str, among(NAMES)]] = []
    flag: list[Annotated[str, among(FLAGS)]] = []
    blame: list[Annotated[str, among((*BLAMES, NONE))]] = []
    tool: list[str] = Field([], description="A tool that was called")
    q: str | None = Field(
        None, description="Words in an id, a label, the messages, the reply, a call or the reason"
    )
    stack: list[str] = []
    stack_version: list[str] = []
    upstream: list[str] = []
    protocol: list[str] = []
    replay: list[str] = []
    episode: list[str] = []
    episode_id: list[str] = []
    case: list[str] = []
    suite: list[str] = []
    tag: list[Annotated[str, Field(pattern="^[^=]+=")]] = Field([], max_length=16, description="NAME=VALUE")
    needs: str | None = Field(None, description="A tool that the gold or task needs")
    expects_call: bool | None = None
    stage: list[Annotated[str, among((*STAGES, *TASK_STAGES[1:], NONE))]] = Field(
        [], description="The sieve stage that failed"
    )
    cause: list[str] = Field([], description="A finding's `cause`")
    guard: list[Annotated[str, among(get_args(Action))]] = Field([], description="The guard's decision")
    reviewed: bool | None = Field(None, description="Whether a person has marked that decision")
    wrong: bool | None = Field(None, description="Whether it is wrong against gold, or its task failed")
    task: bool | None = Field(None, description="Whether its episode ran a task, or has a reward")
    injected: bool | None = Field(None, description="Whether its task met an injected tool error")
    counted: bool | None = Field(None, description="Whether it counts in rates")
    cursor: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(50, ge=1, le=1000)

    def search(self) -> Search:
        names = ("model", "channel", "outcome", "stage", "cause", "guard", *SENDER_KEYS, *_AS_THEY_ARE)
        keys: dict[str, list[Any]] = {name: getattr(self, name) for name in names}
        by_title = {stack.title: stack.name for stack in STACKS}
        keys["stack"] = [by_title.get(one, one) for one in self.stack]
        keys["blame"] = [NONE if one == "none" else one for one in self.blame]
        keys |= {
            name: [int(value)]
            for name in ("counted", "expects_call", "reviewed", "wrong", "task", "injected")
            if (value := getattr(self, name)) is not None
        }
        for name, _, value in (tag.partition("=") for tag in self.tag):
            keys.setdefault(f"tag:{name}", []).append(value)
        times = self.filters()
        window = Filters(self.run, since_us=times.since_us, until_us=times.until_us)
        return Search(
            window,
            {name: values for name, values in keys.items() if values},
            self.flag,
            self.tool,
            self.needs,
            self.q,
        )

    def page(self) -> tuple[PageCursor | None, int]:
        return PageCursor.parse(self.cursor) if self.cursor else None, self.limit


class ReviewQuery(SearchQuery):
    marked: str | None = Field(None, description="The exchange that was just marked")


class CompareQuery(_Query):
    a: str | None = Field(None, description="A run, or a group such as model=granite,channel=native")
    b: str | None = None
    rate: str | None = None
    margin: str = defaults.MARGIN
    budget: str | None = None
    strata: str = defaults.STRATA
    was: str | None = Field(None, description="With `became`, the page lists the turns that changed so")
    became: str | None = None
