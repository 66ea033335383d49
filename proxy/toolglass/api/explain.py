"""`explain`: asks the stack what the model saw and said in recorded exchanges."""

from dataclasses import dataclass, replace

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.analysis.detail.explanation import Statement, statements
from toolglass.api.handle import Handle
from toolglass.errors import IncompleteError, Interrupted, Option, ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.query.detail import load_detail
from toolglass.store.query.failures import sample_of_failures
from toolglass.store.query.selection import Selection
from toolglass.util import defaults, parsing
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.text import storable
from toolglass.verdicts.experiments import tested_fix


@dataclass(frozen=True, slots=True)
class Explanation:
    """An exchange before and after the stack was asked about it."""

    before: ExchangeDetail
    after: ExchangeDetail

    @property
    def evidence(self) -> list[Statement]:
        """What was observed, in words."""
        return list(statements(self.after.facts))

    @property
    def tested_fix(self) -> str | None:
        """A change that was seen to end the fault."""
        return tested_fix(self.after.facts)


def resendable(database: Database, given_id: str) -> ExchangeDetail:
    detail = load_detail(database, storable(given_id.strip()))
    if (state := detail.row["body_state"]) != "exact":
        raise ToolglassError(f"exchange {detail.exchange.id} cannot be sent again: its body_state is {state}")
    return detail


def _chosen(database: Database, exchange_id: str | None, run: str, sample: int) -> dict[str, ExchangeDetail]:
    ids = [exchange_id] if exchange_id else sample_of_failures(database, Selection(run), sample)
    return {detail.exchange.id: detail for detail in (resendable(database, one) for one in ids)}


def explain(
    self: Handle,
    exchange_id: str | None = None,
    *,
    run: str | None = None,
    sample: int = defaults.EXPLAIN_SAMPLE,
    upstream: str | None = None,
    tries: int = defaults.EXPLAIN_TRIES,
    budget: int = defaults.EXPLAIN_BUDGET,
    monitor: Monitor = SILENT,
) -> list[Explanation]:
    """Gathers evidence on one exchange, or on a `sample` of a run's failures, and judges them again.

    It asks the upstream that answered, unless another is given. It draws up to `tries` samples for one that
    fails in the same way, and then changes one thing at a time, with at most `budget` requests an exchange.
    """
    from toolglass.api.sending import (
        announcement,
        send,
    )  # the relay is slow to import, and readers never need it
    from toolglass.experiments.explain.batch import ExplainBatch

    if (exchange_id is None) == (run is None):
        raise ToolglassError(
            "give an exchange's id, or else ", Option("run", "NAME"), " for a sample of its failures"
        )
    parsing.check_range(sample, 1, None, "sample")
    parsing.check_range(tries, 1, 100, "tries")
    parsing.check_range(budget, 1, 10_000, "budget")
    with self.connected(writable=True) as database:
        if not (before := _chosen(database, exchange_id, run or "", sample)):
            monitor.note(f"{run} has no failure that the stack could be asked about.")
            return []
        exchanges = [replace(detail.exchange) for detail in before.values()]
        batch = ExplainBatch(exchanges, database, self.settings, upstream, tries, budget)
        monitor.note(announcement(budget * len(before)))
        workers = send(batch.settings, database, batch.run, monitor, "Asking the stack", budget * len(before))
        if batch.unfinished:
            more = monitor.spell(Option("budget"))
            monitor.note(f"The requests ran out before the experiments ended. A larger {more} allows more.")
        result = [Explanation(before[one], load_detail(database, one)) for one in batch.finished]
    if batch.problems:
        raise IncompleteError(batch.problems[0], result=result)
    if workers.stopping:
        raise Interrupted(result)
    return result
