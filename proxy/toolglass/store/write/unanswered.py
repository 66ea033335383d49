"""Raises `calls_unanswered` by a wrapped agent's exit status, and withdraws it once results come."""

from collections.abc import Collection

from sqlalchemy import Connection, exists, select

from toolglass.analysis.filters import Filters
from toolglass.episodes.between_turns import HistoryChange
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.schema import E, calls, details, scores
from toolglass.store.query.filters import passing
from toolglass.store.write.diagnoses import WITHDRAW, replace_diagnoses, save_changes
from toolglass.verdicts.checks.results import exited_with
from toolglass.verdicts.diagnosis import Diagnosis
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.wire.jsonio import dumps, loads

_FLAG = FlagName.CALLS_UNANSWERED.value
_FLAGGED = f"""
    SELECT DISTINCT episode_id FROM exchanges JOIN flags ON exchange_id = id
    WHERE id IN ({{}}) AND flag = '{_FLAG}'
"""
_ANSWERED_SINCE = f"""
    SELECT e.id, e.cause FROM exchanges e JOIN flags f ON f.exchange_id = e.id AND f.flag = '{_FLAG}'
    WHERE e.episode_id IN ({{}}) AND EXISTS (
        SELECT 1 FROM exchanges later JOIN calls c ON c.exchange_id = later.id
        WHERE later.episode_id = e.episode_id AND later.turn >= e.turn AND c.result IS NOT NULL
    )
"""


def withdraw_where_answered(connection: Connection, ids: Collection[str]) -> None:
    """In the episodes of these exchanges. A client that asks twice and then goes on was choosing a sample."""
    episodes = [row[0] for row in select_in(connection, _FLAGGED, ids)]
    if answered := select_in(connection, _ANSWERED_SINCE, episodes):
        execute_many(connection, WITHDRAW, [(one, _FLAG) for one, _ in answered])
        replace_diagnoses(connection, {one: Diagnosis() for one, cause in answered if cause == _FLAG})


def _last_unanswered(connection: Connection, filters: Filters) -> str | None:
    """None if the command left the calls of several conversations unanswered, or had cases, as suites do."""
    turns = passing(filters) & (E.counted == 1) & (E.purpose == "main")
    is_unanswered = (E.delivered == 1) & ~exists().where(
        calls.c.exchange_id == E.id, calls.c.result.is_not(None)
    )
    is_no_case = E.case_id.is_(None) & ~exists().where(scores.c.exchange_id == E.id)
    last = connection.scalar(select(E.id).where(turns).order_by(E.started_at.desc(), E.id.desc()).limit(1))
    waiting = select(E.id, E.episode_id, is_no_case).where(turns, is_unanswered)
    rows = connection.execute(waiting).all()
    is_one_agent = len({row[1] for row in rows}) == 1 and all(row[2] for row in rows)
    return last if is_one_agent and last in [row[0] for row in rows] else None


def save_exit_status(connection: Connection, filters: Filters, status: int) -> None:
    """For a wrapped command that failed. The status is stored with the exchange, for judging it again."""
    if (last := _last_unanswered(connection, filters)) is None:
        return
    own = details.c.exchange_id == last
    wire = loads(connection.execute(select(details.c.wire).where(own)).scalar_one()) | {"exit_status": status}
    connection.execute(details.update().where(own).values(wire=dumps(wire).decode()))
    save_changes(
        connection, {last: [HistoryChange(FlagName.CALLS_UNANSWERED, exited_with(status), fails=True)]}
    )
