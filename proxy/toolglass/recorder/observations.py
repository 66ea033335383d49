"""Keeps what `explain` observed, and judges the exchange again in its light."""

from collections import Counter

from sqlalchemy import exists

from toolglass.analysis.stats.sampling import shuffle_key
from toolglass.recorder.reclassify import reclassify
from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.rows import observation_rows
from toolglass.store.query.filters import E
from toolglass.store.query.selection import Selection
from toolglass_adapters.model.exchange import Exchange

_NO_REPLY = ("transport_error", "client_abort")


def save_observations(database: Database, exchange: Exchange) -> None:
    """They replace those that it had."""
    with database.writing() as connection:
        delete_in(connection, "DELETE FROM observations WHERE exchange_id IN ({})", [exchange.id])
        insert_rows(connection, schema.observations, observation_rows(exchange))
    reclassify(database, [exchange.id])


def sample_of_failures(database: Database, selection: Selection, size: int) -> list[str]:
    """One of each kind of failure before a second of any. Those with no evidence yet come first."""
    explained = exists().where(schema.observations.c.exchange_id == E.id)
    wrong = schema.scores.c.correct == 0
    with database.reading() as connection:
        query = selection.query(connection, E.id, E.model, E.channel, E.outcome, E.cause, explained)
        if not connection.execute(query.limit(1)).first():
            raise selection.nothing_error(connection)
        asked = query.where(
            E.cause.is_not(None) | wrong, E.body_state == "exact", E.outcome.not_in(_NO_REPLY)
        )
        rows = sorted(map(tuple, connection.execute(asked)), key=lambda row: (row[-1], shuffle_key(row[0])))
    seen, ranked = Counter[tuple[object, ...]](), []
    for exchange_id, *kind, done in rows:
        seen[tuple(kind)] += 1
        ranked.append((done, seen[tuple(kind)], exchange_id))
    return [exchange_id for *_, exchange_id in sorted(ranked)[:size]]
