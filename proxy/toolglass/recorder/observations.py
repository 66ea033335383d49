"""Adds evidence to stored exchanges: what `explain` observed, and the witness's replays."""

from collections.abc import Sequence

from toolglass.config.sections import Privacy
from toolglass.recorder.gold import apply_gold
from toolglass.recorder.privacy import private_observation
from toolglass.recorder.reclassify import reclassify
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.query.exchanges import unpruned
from toolglass.store.query.gold import stored_gold
from toolglass.store.write.exchanges import replace_observations
from toolglass.store.write.verdicts import rewrite_verdicts
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import WITNESSED, Observation

_SHOWN = ("prompt", "context", "unseen")


def save_observations(
    database: Database, exchange: Exchange, found: Sequence[Observation], privacy: Privacy
) -> None:
    """Stores what `explain` found, in place of what it found before, and judges the exchange again.

    What the witness saw stays, since it is of the very generation. So does its prompt.
    """
    kept = [one for one in exchange.observations if one.kind in WITNESSED]
    if kept and (shown := [one for one in exchange.observations if one.kind in _SHOWN]):
        kinds = {one.kind for one in shown}
        kept, found = kept + shown, [one for one in found if one.kind not in kinds]
    exchange.observations = kept + [private_observation(one, privacy) for one in found]
    with database.writing() as connection:
        replace_observations(connection, [exchange])
    reclassify(database, [exchange.id])


def save_revisions(database: Database, revisions: Sequence[ExchangeRows]) -> None:
    """Gives stored exchanges the evidence and verdicts that their replays led to."""
    with database.writing() as connection:
        stored = unpruned(connection, [item.exchange.id for item in revisions])
        items = [item for item in revisions if item.exchange.id in stored]
        replace_observations(connection, [item.exchange for item in items])
        rewrite_verdicts(connection, items)
        if gold := stored_gold(connection, list(stored), {}):
            apply_gold(connection, gold)
