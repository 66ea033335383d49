"""Judges exchanges into rows. It never fails: what trips the classifier is kept, unanalysed."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeAlias

from toolglass.config.sections import Guard
from toolglass.episodes.guard import decide, outcome_for_the_guard, signals_of
from toolglass.errors import PluginError
from toolglass.store.db.rows import ExchangeRows, GuardRow, as_rows
from toolglass.verdicts import Verdict, classify, unanalysed
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.exchange import Exchange

Judge: TypeAlias = Callable[[Exchange], Verdict]
log = logging.getLogger(__name__)


def _failed_on(exchange: Exchange, error: Exception) -> ExchangeRows:
    """The rows of an exchange that is kept whole, to be judged again later."""
    # Any other error's own text could quote the prompt.
    why = str(error) if isinstance(error, PluginError) else f"the classifier raised {type(error).__name__}"
    log.warning("exchange %s is stored unanalysed: %s", exchange.id, why)
    return as_rows(unanalysed(exchange, why))


def judged(exchange: Exchange, gold: Gold | None = None) -> ExchangeRows:
    """The rows of one exchange, without the guard's decision, which is made only once."""
    try:
        return as_rows(classify(exchange, gold))
    except Exception as error:
        return _failed_on(exchange, error)


def _guard_row(verdict: Verdict, limits: Guard) -> GuardRow | None:
    facts = verdict.facts
    if verdict.outcome == Outcome.PASSTHROUGH or facts.unreadable or facts.exchange.probe:
        return None
    signals = signals_of(facts.request.messages)
    outcome = outcome_for_the_guard(verdict.outcome, verdict.rate_facts.delivered)
    return GuardRow(*decide(signals, limits, outcome, verdict.flags, facts.exchange.status), *signals)


def judged_together(exchanges: Sequence[Exchange], limits: Guard, judge: Judge) -> list[ExchangeRows]:
    """The rows of new exchanges, with the guard's decisions.

    Each step is done for all of them before the next, which keeps its code in the processor's caches.
    """
    try:
        verdicts = [judge(exchange) for exchange in exchanges]
        items = [as_rows(verdict) for verdict in verdicts]
        for item, verdict in zip(items, verdicts, strict=True):
            item.guard = _guard_row(verdict, limits)
    except Exception as error:
        if len(exchanges) == 1:
            return [_failed_on(exchanges[0], error)]
        return [item for one in exchanges for item in judged_together([one], limits, judge)]
    return items
