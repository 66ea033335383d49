"""The queries behind `label`: what is there to attach gold and rewards to."""

from sqlalchemy import case, func, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.scoring.labels import Episode, RecordedTurn
from toolglass.episodes.keys import decode_keys
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, details
from toolglass.store.query.filters import passing
from toolglass.verdicts.outcomes import OUTSIDE_RATES

_IN_AN_EPISODE = E.outcome.not_in(OUTSIDE_RATES) & E.probe.is_(None)


def recorded_turns(database: Database, filters: Filters) -> list[RecordedTurn]:
    keys = select(details.c.link_keys).where(details.c.exchange_id == E.id).scalar_subquery()
    query = select(E.id, E.episode_id, E.turn, E.case_id, case((E.case_id.is_(None), keys)))
    with database.reading() as connection:
        rows = connection.execute(query.where(passing(filters), _IN_AN_EPISODE))
        return [
            RecordedTurn(
                exchange_id, episode_id, turn, case_id, decode_keys(found).conversation if found else None
            )
            for exchange_id, episode_id, turn, case_id, found in rows
        ]


def recorded_episodes(database: Database, filters: Filters) -> list[Episode]:
    """The matching episodes, in starting order."""
    query = (
        select(E.episode_id, func.max(E.episode_name), func.max(E.run), func.max(E.case_id))
        .where(passing(filters), _IN_AN_EPISODE)
        .group_by(E.episode_id)
        .order_by(func.min(E.started_at))
    )
    with database.reading() as connection:
        return [Episode(*row) for row in connection.execute(query)]
