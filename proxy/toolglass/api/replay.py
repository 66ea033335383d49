"""`replay`: sends recorded requests again, and compares what comes back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from toolglass.analysis.compare.comparison import Comparison
from toolglass.analysis.compare.pairing import TURN_RATES, checked_rate
from toolglass.analysis.stats.sequential import SequentialTest
from toolglass.api.compare import budget_from
from toolglass.api.handle import Handle
from toolglass.errors import IncompleteError, Interrupted, Option, ToolglassError
from toolglass.store.query.comparison import selected_rows
from toolglass.store.query.selection import Selection
from toolglass.util import defaults, parsing
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore, When
from toolglass.util.text import count

if TYPE_CHECKING:
    from toolglass.experiments.replay.send import Replay, Variation


@dataclass(slots=True)
class ReplayRun:
    """The new run for one combination of upstream, model and channel."""

    name: str
    requests: int
    """How many were still to be sent."""
    answered_before: int
    comparison: Comparison | None = None
    """Against the source. None if nothing was sent, or its upstream never answered."""


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """The runs that `replay` made."""

    runs: list[ReplayRun]
    skipped: dict[str, int]
    """The requests that cannot be sent again, by reason."""


def _name(source: str, given: str | None, variation: "Variation", several: bool) -> str:
    from toolglass.api.sending import checked_name

    name = given if given and not several else f"{given or source[:120]}+{variation}"[:200].strip()
    if name == source:
        raise ToolglassError(
            Option("name"), " is the run that is replayed; give the replay a name of its own"
        )
    return checked_name(name, "name")


def _announcement(run: ReplayRun, until_decided: bool) -> str:
    size = f"at most {count(run.requests, 'request')}" if until_decided else count(run.requests, "request")
    before = f"; {run.answered_before:,} were answered before" if run.answered_before else ""
    return f"Run {run.name}: {size}{before}."


def _require_all_answered(replays: Sequence["Replay"], failures: Iterable[str], result: ReplayResult) -> None:
    why = next(iter(failures), None)
    if why is None and (left := sum(one.waiting for one in replays if not one.decided)):
        why = f"{count(left, 'request')} got no answer"
    if why:
        raise IncompleteError(f"{why}. To resume, give the same command again", result=result)


def replay(
    self: Handle,
    source: str,
    *,
    upstream: OneOrMore | None = None,
    model: OneOrMore | None = None,
    channel: OneOrMore | None = None,
    name: str | None = None,
    since: When | None = None,
    repeats: int = defaults.REPEATS,
    concurrency: int = defaults.CONCURRENCY,
    witness: bool | None = None,
    dry_run: bool = False,
    until_decided: bool = False,
    rate: str | None = None,
    margin: float | str = defaults.MARGIN,
    budget: int | str | None = None,
    strata: str = defaults.STRATA,
    seed: int = defaults.SEED,
    monitor: Monitor = SILENT,
) -> ReplayResult:
    """Sends the requests of a run or group to other models, channels or upstreams. No tool is executed.

    What is not given stays as it was recorded. The same call again resumes the replay.
    """
    from toolglass.api.sending import send  # the relay is slow to import, and readers never need it
    from toolglass.experiments.replay.plan import Changes, chosen_units, plan_replay
    from toolglass.experiments.replay.send import Replay, StoppingRule, replay_all

    parsing.check_range(repeats, 1, 10_000, "repeats")
    parsing.check_range(concurrency, 1, 256, "concurrency")
    if rate or until_decided:
        rate = checked_rate(rate or defaults.RATE, TURN_RATES if until_decided else (*TURN_RATES, "bta"))
    size, share = parsing.margin(margin), budget_from(budget)
    selection = Selection(source, parsing.moment_us(since))
    changes = Changes(parsing.names(upstream), parsing.names(model), parsing.names(channel))
    settings = self.settings if witness is None else self.settings.model_copy(update={"witness": witness})
    with self.connected(writable=not dry_run) as database:
        with database.reading() as connection:
            units = chosen_units(selected_rows(connection, selection, strata), share, seed)
        with monitor.progress("Reading", sum(map(len, units))) as advance:
            plan = plan_replay(database, settings, units, changes, advance)
        several = len(plan.variations) > 1
        replays = [
            Replay(database, _name(source, name, one, several), plan.units, one, repeats)
            for one in plan.variations
        ]
        runs = [ReplayRun(one.name, one.waiting, len(one.sends) - one.waiting) for one in replays]
        result = ReplayResult(runs, dict(plan.skipped))
        for why, number in plan.skipped.items():
            monitor.note(f"{count(number, 'request')} cannot be sent again: {why}.")
        if dry_run:
            return result
        for one, run in zip(replays, runs, strict=True):
            one.stopping_rule = StoppingRule(rate, SequentialTest(size)) if rate and until_decided else None
            monitor.note(_announcement(run, until_decided))
        try:
            work, steps = partial(replay_all, replays), sum(run.requests for run in runs)
            workers = send(plan.settings, database, work, monitor, "Replaying", steps, concurrency)
        finally:
            for one in replays:
                one.finish(plan.settings)
        if workers.stopping:
            raise Interrupted(result)
        dead = workers.dead
        for one, run in zip(replays, runs, strict=True):
            if not any(request.target in dead for request in one.sends):
                run.comparison = one.compared(selection, rate, size, share, strata)
    _require_all_answered(replays, dead.values(), result)
    return result
