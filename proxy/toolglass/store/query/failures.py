"""Chooses the failures that `explain` asks about."""

from collections import Counter

from sqlalchemy import exists

from toolglass.analysis.stats.sampling import shuffle_key
from toolglass.store.db import schema
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E
from toolglass.store.query.selection import Selection
from toolglass_adapters.model.codes import Outcome

_NO_REPLY = (Outcome.TRANSPORT_ERROR, Outcome.CLIENT_ABORT)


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
