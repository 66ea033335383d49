"""Reads episodes, each with its attempts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Subquery, exists, func, select

from toolglass.store.db.bulk import select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, flags, scores
from toolglass.store.query.conditions import GOT_A_TOOL_ERROR
from toolglass.store.query.tasks import tasks_of_episodes
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.wire.jsonio import JsonObject

_LONGEST_STRIP = 400
_EPISODE = (
    "id",
    "name",
    "run",
    "started_at",
    "model",
    "channel",
    "exchanges",
    "turns",
    "produced",
    "usable",
    "linked_by",
    "reward",
    "harness",
    "session",
    "purpose",
    "first_message",
)
_VALUES = ("id", "turn", "attempt", "outcome", "blame", "correct")
_TRUTHS = ("retried", "repeated_call", "delivered", "tool_error")


def _attempts(ids: Sequence[str]) -> Subquery:
    repeats = exists().where(flags.c.exchange_id == E.id, flags.c.flag == FlagName.REPEATED_CALL.value)
    number = func.row_number().over(partition_by=E.episode_id, order_by=(E.turn, E.attempt, E.started_at))
    columns: list[Any] = [E.episode_id, E.id, E.turn, E.attempt, E.outcome, E.blame, E.retried, E.delivered]
    columns += [number.label("number"), repeats.label("repeated_call"), GOT_A_TOOL_ERROR.label("tool_error")]
    correct = select(scores.c.correct).where(scores.c.exchange_id == E.id).scalar_subquery()
    return select(*columns, correct.label("correct")).where(E.episode_id.in_(ids)).subquery()


def episode_rows(database: Database, ids: Sequence[str], longest: int = _LONGEST_STRIP) -> list[JsonObject]:
    """Rows of `v_episodes`, each with its `task`, the `ending` of that, and its first `attempts`."""
    steps, attempts = _attempts(ids), defaultdict(list)
    with database.reading() as connection:
        found = select_in(connection, f"SELECT {', '.join(_EPISODE)} FROM v_episodes WHERE id IN ({{}})", ids)
        first = select(steps).where(steps.c.number <= longest).order_by(steps.c.number)
        for row in connection.execute(first).mappings():
            step = {key: row[key] for key in _VALUES} | {key: bool(row[key]) for key in _TRUTHS}
            attempts[row["episode_id"]].append(step)
        tasks = tasks_of_episodes(connection, ids)
    rows = {row[0]: dict(zip(_EPISODE, row, strict=True)) for row in found}
    return [
        rows[one]
        | {"ending": tasks.get(one, {}).get("ending"), "task": tasks.get(one), "attempts": attempts[one]}
        for one in ids
        if one in rows
    ]
