"""What a run already holds, so that it can be resumed."""

from typing import NamedTuple

from sqlalchemy import select

from toolglass.store.database import Database
from toolglass.store.filters import E


class Sent(NamedTuple):
    id: str
    episode: str | None
    outcome: str
    status: int | None
    replay_of: str | None


def recorded_in(database: Database, run: str) -> list[Sent]:
    """In starting order."""
    query = select(E.id, E.episode_name, E.outcome, E.status, E.replay_of).where(E.run == run)
    with database.reading() as connection:
        return [Sent(*row) for row in connection.execute(query.order_by(E.started_at))]
