"""Finds the recorded turns that can stand as gold."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, case, exists, select

from toolglass.errors import NotFoundError
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, scores
from toolglass.store.query.conditions import GOT_A_TOOL_ERROR, IN_A_FAILED_TASK
from toolglass.store.query.exchanges import resolve_id
from toolglass.store.query.selection import Selection
from toolglass.util.text import storable

_OWN_SCORE = scores.alias()
_WHY_NOT = case(
    (E.body_state != "exact", "are not stored byte for byte"),
    ((E.retried == 1) | (E.cause.is_not(None) & (E.repaired == 0)), "had a fault"),
    (E.tools_offered == 0, "offered no tools"),
    (GOT_A_TOOL_ERROR, "got an error from a tool"),
    (exists().where(_OWN_SCORE.c.exchange_id == E.id, _OWN_SCORE.c.correct == 0), "are wrong against gold"),
    (IN_A_FAILED_TASK, "are in a failed task"),
)


def _named(connection: Connection, name: str) -> Select[Any]:
    """A run or a group, or else one exchange."""
    selection = Selection(name)
    if connection.execute((query := selection.query(connection, E.id, _WHY_NOT)).limit(1)).first():
        return query
    try:
        return select(E.id, _WHY_NOT).where(E.id == resolve_id(connection, storable(name.strip())))
    except NotFoundError:
        raise selection.nothing_error(connection) from None


def accepted_turns(database: Database, names: Sequence[str]) -> tuple[list[str], Counter[str]]:
    """Their ids, and how many others there are for each reason."""
    found: dict[str, str | None] = {}
    with database.reading() as connection:
        for name in names:
            rows = connection.execute(_named(connection, name).order_by(E.started_at, E.id))
            found |= dict(map(tuple, rows))
    return [one for one, why in found.items() if why is None], Counter(filter(None, found.values()))
