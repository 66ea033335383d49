"""Stores what people say of recorded traffic: rewards, and reviews of the guard's decisions."""

from collections.abc import Mapping

from sqlalchemy import select

from toolglass.errors import NotFoundError
from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, reviews
from toolglass.store.query.exchanges import resolve_id
from toolglass.util import clock


def save_rewards(database: Database, rewards: Mapping[str, tuple[float, str | None]]) -> None:
    """Stores each episode's reward and task, in place of what it had."""
    with database.writing() as connection:
        delete_in(connection, "DELETE FROM rewards WHERE episode_id IN ({})", rewards)
        insert_rows(
            connection, schema.rewards, [(episode_id, *found) for episode_id, found in rewards.items()]
        )


def save_review(database: Database, given_id: str, correct: bool | None) -> str:
    """Stores a review, or with None removes it, and returns the exchange's whole id."""
    with database.reading() as connection:
        exchange_id = resolve_id(connection, given_id)
    with database.writing() as connection:
        if not connection.scalar(select(E.guard).where(E.id == exchange_id)):
            raise NotFoundError(f"the guard has made no decision on {exchange_id!r}")
        delete_in(connection, "DELETE FROM reviews WHERE exchange_id IN ({})", [exchange_id])
        if correct is not None:
            insert_rows(connection, reviews, [(exchange_id, int(correct), clock.iso(clock.now_us()))])
    return exchange_id
