"""Reads what the guard needs of stored steps, and its recorded decisions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, func, select

from toolglass.analysis.filters import Filters
from toolglass.episodes.guard import Signals
from toolglass.errors import NotFoundError
from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, flags, rewards
from toolglass.store.query.exchanges import resolve_id
from toolglass.store.query.filters import passing
from toolglass.util import clock
from toolglass_adapters.wire.jsonio import JsonObject

_STEP = (E.id, E.outcome, E.delivered, E.status, E.history_turns, E.history_repeats, E.history_tool_errors)
_SHOWN = ("decision", "score", "reason", "correct")


def _flags(connection: Connection, where: ColumnElement[bool]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for exchange_id, flag in connection.execute(
        select(E.id, flags.c.flag).join(flags, flags.c.exchange_id == E.id).where(where)
    ):
        found[exchange_id].append(flag)
    return found


class StoredStep(NamedTuple):
    """All that the guard decides on."""

    signals: Signals
    outcome: str
    delivered: bool
    flags: list[str]
    status: int | None


def _step(row: Row[*tuple[Any, ...]], raised: dict[str, list[str]]) -> StoredStep:
    signals = Signals(row.history_turns, row.history_repeats, row.history_tool_errors)
    return StoredStep(signals, row.outcome, bool(row.delivered), raised[row.id], row.status)


def stored_step(database: Database, exchange_id: str) -> StoredStep:
    with database.reading() as connection:
        if len(exchange_id) == clock.SHORT_ID:  # a whole id is polled for, and must not cost a scan
            exchange_id = resolve_id(connection, exchange_id)
        row = connection.execute(select(*_STEP).where(E.id == exchange_id, E.guard.is_not(None))).first()
        if row is None:
            raise NotFoundError(f"no step of an episode has the id {exchange_id!r}")
        return _step(row, _flags(connection, E.id == exchange_id))


def rewarded_episodes(database: Database, filters: Filters) -> Iterator[tuple[str, float, list[StoredStep]]]:
    """The name, the reward and the turns of each episode that has a reward."""
    where = passing(filters) & E.guard.is_not(None) & (E.retried == 0)
    name = func.coalesce(E.episode_name, E.episode_id).label("name")
    query = select(*_STEP, name, E.episode_id, rewards.c.reward).join(
        rewards, rewards.c.episode_id == E.episode_id
    )
    with database.reading() as connection:
        raised = _flags(connection, where)
        rows = connection.execute(query.where(where).order_by(E.episode_id, E.turn))
        for (_, named, reward), turns in groupby(rows, lambda row: (row.episode_id, row.name, row.reward)):
            yield named, reward, [_step(row, raised) for row in turns]


def recorded_decisions(database: Database, ids: Sequence[str]) -> dict[str, JsonObject]:
    sql = f"SELECT exchange_id, {', '.join(_SHOWN)} FROM v_guard WHERE exchange_id IN ({{}})"
    with database.reading() as connection:
        return {row[0]: dict(zip(_SHOWN, row[1:], strict=True)) for row in select_in(connection, sql, ids)}
