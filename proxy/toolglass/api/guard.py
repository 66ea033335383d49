"""The guard's decisions on stored steps, under today's limits or others."""

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.accuracy import SUCCESS
from toolglass.api.handle import Handle
from toolglass.config.sections import Guard
from toolglass.episodes.guard import Decision, GuardTrial, Signals, by_history, decide, outcome_for_the_guard
from toolglass.store.db.database import Database
from toolglass.store.query.guard import StoredStep, rewarded_episodes, stored_step
from toolglass.store.write.judgements import save_review
from toolglass.util.text import storable


def decision_on(step: StoredStep, limits: Guard) -> Decision:
    outcome = outcome_for_the_guard(step.outcome, step.delivered)
    return decide(step.signals, limits, outcome, step.flags, step.status)


def decision_for(handle: Handle, exchange_id: str) -> tuple[Decision, Signals]:
    with handle.connected() as database:
        step = stored_step(database, storable(exchange_id))
    return decision_on(step, handle.settings.guard), step.signals


def review(handle: Handle, exchange_id: str, correct: bool | None) -> str:
    """Marks the guard's decision on an exchange as right, wrong or neither, and returns its whole id."""
    with handle.connected(writable=True) as database:
        return save_review(database, storable(exchange_id), correct)


def trial_of(database: Database, filters: Filters, limits: Guard) -> tuple[GuardTrial, list[str]]:
    """What the guard would have done to episodes with rewards, and the good ones that it would stop."""
    trial, wronged = GuardTrial(), []
    for name, reward, steps in rewarded_episodes(database, filters):
        stops = (
            (
                by_history(step.signals, limits).decision == "stop",
                decision_on(step, limits).decision == "stop",
            )
            for step in steps
        )
        good = reward >= SUCCESS
        if trial.add(good, stops) and good:
            wronged.append(name)
    return trial, wronged
