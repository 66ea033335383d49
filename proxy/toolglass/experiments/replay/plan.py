"""Works out what a replay will send, and where, before anything is sent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from toolglass.analysis.compare import pairing
from toolglass.analysis.compare.pairing import Row
from toolglass.analysis.stats.sampling import Budget, stratified
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.resend import upstream_for, why_not_resendable
from toolglass.experiments.client.targets import Target, check_channels, with_upstreams
from toolglass.experiments.replay.send import ReplaySource, Variation
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import in_batches, inexact
from toolglass.util.monitor import Advance


@dataclass(slots=True)
class ReplayPlan:
    settings: Settings
    units: list[list[ReplaySource]]
    """In a shuffled order, which the seed fixes."""
    variations: list[Variation]
    skipped: Counter[str]
    """The requests that cannot be sent again, by reason."""


@dataclass(frozen=True, slots=True)
class Changes:
    upstreams: Sequence[str]
    models: Sequence[str]
    channels: Sequence[str]


def chosen_units(rows: Sequence[Row], budget: Budget | None, seed: int) -> list[list[Row]]:
    """The units to replay, in their shuffled order.

    Only turns are replayed: the last attempt at each step.
    """
    units = pairing.by_unit([row for row in rows if row.kind.is_turn])
    size = budget.of(len(units)) if budget else len(units)
    return [units[name] for name in stratified(pairing.strata_of(units), size, seed)]


def plan_replay(
    database: Database,
    settings: Settings,
    units: list[list[Row]],
    changes: Changes,
    progress: Advance,
) -> ReplayPlan:
    rows = {row.id: row for unit in units for row in unit}
    states, skipped = inexact(database, list(rows)), Counter[str]()
    sources: dict[str, ReplaySource] = {}
    names: dict[str, str] = {}  # of upstreams, by how they are given
    for batch in in_batches(database, list(rows)):
        for exchange in batch:
            state, row = states.get(exchange.id), rows[exchange.id]
            if why := f"its body_state is {state}" if state else why_not_resendable(exchange):
                skipped[why] += 1
                continue
            place = changes.upstreams[0] if changes.upstreams else upstream_for(exchange, settings)
            if place not in names:
                names[place] = next(iter(with_upstreams(settings, [place]).upstreams))
            target = Target(names[place], row.setup.model or "", exchange.channel)
            sources[row.id] = ReplaySource(row, exchange.replay_of or row.id, target)
        progress(len(sources) + skipped.total())
    if not sources:
        raise ToolglassError(f"no request can be sent again: of the first, {next(iter(skipped))}")
    settings = with_upstreams(settings, changes.upstreams or list(names))
    check_channels(
        settings, changes.channels or sorted({source.target.channel for source in sources.values()})
    )
    kept: list[str | None] = [None]
    combinations = product(
        [*settings.upstreams] if changes.upstreams else kept, changes.models or kept, changes.channels or kept
    )
    found = ([sources[row.id] for row in unit if row.id in sources] for unit in units)
    return ReplayPlan(
        settings, list(filter(None, found)), list(dict.fromkeys(map(Variation._make, combinations))), skipped
    )
