"""Keeps what `explain` observed, and judges the exchange again in its light."""

from toolglass.config.sections import Privacy
from toolglass.recorder.privacy import private_observation
from toolglass.recorder.reclassify import reclassify
from toolglass.store.db.database import Database
from toolglass.store.write.exchanges import replace_observations
from toolglass_adapters.model.exchange import Exchange


def save_observations(database: Database, exchange: Exchange, privacy: Privacy) -> None:
    """Stores an exchange's observations in place of those that it had, and judges it again."""
    exchange.observations = [private_observation(one, privacy) for one in exchange.observations]
    replace_observations(database, exchange)
    reclassify(database, [exchange.id])
