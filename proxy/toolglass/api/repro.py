"""`repro`: shrinks a failing request, makes it neutral, and writes the bug report."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from toolglass.api.explain import resendable
from toolglass.api.handle import Handle
from toolglass.errors import Interrupted, ToolglassError
from toolglass.util import defaults, parsing
from toolglass.util.monitor import SILENT, Monitor
from toolglass_adapters.wire.jsonio import JsonObject

if TYPE_CHECKING:
    from toolglass.experiments.client.session import Session
    from toolglass.experiments.client.workers import Workers
    from toolglass.experiments.repro.bug_report import Setting
    from toolglass.experiments.repro.search import Found

_LOOK_UP_S = 5


@dataclass(frozen=True, slots=True)
class Repro:
    """A bug report, and the request in it."""

    title: str
    path: str
    request: JsonObject
    curl: str
    reproduced: bool
    """Whether this very request was seen to show the fault."""
    faults: int
    tries: int
    withheld: int
    """How many of the user's words the fault needs, if they were left out."""
    cause: str | None
    tracker: str | None
    known_report: str | None
    markdown: str = field(repr=False)

    def as_json(self) -> JsonObject:
        return asdict(self)


def _result(found: "Found", setting: "Setting") -> Repro:
    from toolglass.experiments.repro.bug_report import as_printed, links_of, main_curl, markdown_of, title_of

    found = as_printed(found, setting)
    tracker, known_report = links_of(found, setting)
    return Repro(
        title=title_of(found, setting),
        path=found.request.path,
        request=found.request.parsed,
        curl=main_curl(found, setting)[0],
        reproduced=found.shows_it,
        faults=found.faults,
        tries=found.tries,
        withheld=found.withheld,
        cause=str(found.fault.cause) if found.fault else None,
        tracker=tracker,
        known_report=known_report,
        markdown=markdown_of(found, setting),
    )


def repro(
    self: Handle,
    exchange_id: str,
    *,
    upstream: str | None = None,
    with_prompts: bool = False,
    budget: int = defaults.REPRO_BUDGET,
    monitor: Monitor = SILENT,
) -> Repro:
    """Finds a small request with neutral words that shows an exchange's fault, in at most `budget` requests.

    It asks the upstream that answered, unless another is given. Text of the user's that the fault needs is
    withheld, unless `with_prompts` is true.
    """
    from toolglass.api.sending import announcement, send  # the relay is slow to import
    from toolglass.experiments.client.resend import upstream_for, why_not_resendable
    from toolglass.experiments.client.targets import with_upstreams
    from toolglass.experiments.repro.bug_report import Setting
    from toolglass.experiments.repro.search import Search
    from toolglass.experiments.variants.trials import Trials
    from toolglass.verdicts import classify

    parsing.check_range(budget, 1, 10_000, "budget")
    results: list[tuple[Found, Setting]] = []

    async def work(session: "Session", workers: "Workers") -> None:
        [(name, place)] = settings.named_upstreams().items()
        stack = await session.stack_at(name)
        trials = Trials(session, workers, stack, name, "repro", budget)
        found = await Search(trials, classify(exchange), with_prompts=with_prompts).run()
        files = await stack.model_files(found.request.model or "", _LOOK_UP_S)
        results.append((found, Setting(exchange, place.address, stack.state, files, with_prompts)))

    with self.connected(writable=True) as database:
        exchange = resendable(database, exchange_id).exchange
        if why := why_not_resendable(exchange):
            raise ToolglassError(f"exchange {exchange.id} cannot be sent again: {why}")
        settings = with_upstreams(self.settings, [upstream or upstream_for(exchange, self.settings)])
        monitor.note(announcement(budget))
        workers = send(settings, database, work, monitor, "Shrinking the request", budget)
    if not results:
        raise KeyboardInterrupt
    if workers.stopping:
        raise Interrupted(_result(*results[0]))
    if results[0][0].fault is None:
        raise ToolglassError(
            f"exchange {exchange.id} has no fault that one request shows, so there is nothing to reproduce"
        )
    return _result(*results[0])
