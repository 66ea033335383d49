"""The guard over stored exchanges: its decisions under other thresholds, and people's reviews of them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from toolglass.analysis.reports.accuracy import SUCCESS
from toolglass.config.sections import Guard
from toolglass.episodes.guard import Decision, GuardTrial, Signals, by_history, decide
from toolglass.errors import NotFoundError
from toolglass.recorder.privacy import outcome_for_the_guard
from toolglass.store.db.bulk import delete_in, insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import flags, reviews, rewards
from toolglass.store.query.exchanges import resolve_id
from toolglass.store.query.filters import E, Filters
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


def _signals(row: Row[*tuple[Any, ...]]) -> Signals:
    return Signals(row.history_turns, row.history_repeats, row.history_tool_errors)


def _decided(row: Row[*tuple[Any, ...]], raised: dict[str, list[str]], limits: Guard) -> Decision:
    return decide(
        _signals(row), limits, outcome_for_the_guard(row.outcome, row.delivered), raised[row.id], row.status
    )


def decision_for(database: Database, exchange_id: str, limits: Guard) -> tuple[Decision, Signals]:
    with database.reading() as connection:
        if len(exchange_id) == clock.SHORT_ID:  # a whole id is polled for, and must not cost a scan
            exchange_id = resolve_id(connection, exchange_id)
        if (
            row := connection.execute(select(*_STEP).where(E.id == exchange_id, E.guard.is_not(None))).first()
        ) is None:
            raise NotFoundError(f"no step of an episode has the id {exchange_id!r}")
        return _decided(row, _flags(connection, E.id == exchange_id), limits), _signals(row)


def trial_of(database: Database, filters: Filters, limits: Guard) -> tuple[GuardTrial, list[str]]:
    """With the names of the good episodes that would have been stopped."""
    where, trial, wronged = filters.condition() & E.guard.is_not(None) & (E.retried == 0), GuardTrial(), []
    query = select(
        *_STEP, func.coalesce(E.episode_name, E.episode_id).label("name"), E.episode_id, rewards.c.reward
    )
    query = (
        query.join(rewards, rewards.c.episode_id == E.episode_id).where(where).order_by(E.episode_id, E.turn)
    )
    with database.reading() as connection:
        raised = _flags(connection, where)
        for (_, name, reward), rows in groupby(
            connection.execute(query), lambda row: (row.episode_id, row.name, row.reward)
        ):
            stops = ((by_history(_signals(row), limits), _decided(row, raised, limits)) for row in rows)
            good = reward >= SUCCESS
            if (
                trial.add(
                    good, ((before.decision == "stop", after.decision == "stop") for before, after in stops)
                )
                and good
            ):
                wronged.append(name)
    return trial, wronged


def recorded_decisions(database: Database, ids: Sequence[str]) -> dict[str, JsonObject]:
    sql = f"SELECT exchange_id, {', '.join(_SHOWN)} FROM v_guard WHERE exchange_id IN ({{}})"
    with database.reading() as connection:
        return {row[0]: dict(zip(_SHOWN, row[1:], strict=True)) for row in select_in(connection, sql, ids)}


def save_review(database: Database, given_id: str, correct: bool) -> str:
    """Returns the whole id."""
    with database.reading() as connection:
        exchange_id = resolve_id(connection, given_id)
    with database.writing() as connection:
        if not connection.scalar(select(E.guard).where(E.id == exchange_id)):
            raise NotFoundError(f"the guard has made no decision on {exchange_id!r}")
        delete_in(connection, "DELETE FROM reviews WHERE exchange_id IN ({})", [exchange_id])
        insert_rows(connection, reviews, [(exchange_id, int(correct), clock.iso(clock.now_us()))])
    return exchange_id


def review_counts(database: Database) -> dict[str, int]:
    with database.reading() as connection:
        found = {
            row[0]: row[1]
            for row in connection.execute(select(reviews.c.correct, func.count()).group_by(reviews.c.correct))
        }
    return {"right": found.get(1, 0), "wrong": found.get(0, 0)}
