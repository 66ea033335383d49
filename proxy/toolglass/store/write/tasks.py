"""Keeps the results of executable tasks, which become their episodes' rewards."""

from collections.abc import Sequence

from sqlalchemy import select

from toolglass.analysis.reports.tasks import TaskResult
from toolglass.recorder.gold import save_cases
from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, insert_rows
from toolglass.store.db.database import Database
from toolglass.store.query.filters import E
from toolglass.util.text import clip, storable
from toolglass_adapters.formats.gold import Case

# The stack kept the turn from the model, or the model's call from the harness.
SPOILED = (
    (E.produced == 0)
    | (E.hidden == 1)
    | ((E.blame == "stack") & (E.delivered == 0) & E.cause.in_(("text_call", "call_in_reasoning")))
    | (E.cause == "prompt_truncated")
)


def save_task_result(
    database: Database, exchange_id: str, case: Case, result: TaskResult, earlier: Sequence[str]
) -> None:
    """For the episode of a stored exchange. It replaces the result of the `earlier` exchanges' episodes.

    Whether it was served is judged on what the stack itself sent.
    """
    with database.writing() as connection:
        episode_id = connection.scalar(select(E.episode_id).where(E.id == exchange_id))
        if episode_id is None:
            return
        if result.ending != "broken_off" and connection.scalar(
            select(E.id).where(E.episode_id == episode_id, E.retried == 0, SPOILED).limit(1)
        ):
            result = result._replace(ending="unserved")
        save_cases(connection, [case])
        marks = [
            None if mark is None else int(mark) for mark in (result.right, result.grounded, result.violated)
        ]
        answer = storable(clip(result.answer, 2000)) or None
        replaced = [episode_id, *connection.scalars(select(E.episode_id).where(E.id.in_(earlier)))]
        for table in (schema.task_results, schema.rewards):
            delete_in(connection, f"DELETE FROM {table.name} WHERE episode_id IN ({{}})", replaced)
        insert_rows(
            connection,
            schema.task_results,
            [(episode_id, case.key, result.ending, *marks, result.failed_stage, answer)],
        )
        if result.reward is not None:
            insert_rows(connection, schema.rewards, [(episode_id, result.reward, case.id)])
