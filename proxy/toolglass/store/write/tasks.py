"""Keeps the results of executable tasks, which become their episodes' rewards."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select

from toolglass.analysis.reports.tasks import TaskResult
from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E
from toolglass.store.query.cases import SPOILED
from toolglass.store.write.gold import save_cases
from toolglass.util.text import clip, storable
from toolglass_adapters.formats.gold import Case


def restore_task_results(database: Database, results: Mapping[str, tuple[Case, list[object]]]) -> None:
    """Stores exported results, which are by episode id."""
    with database.writing() as connection:
        save_cases(connection, [case for case, _ in results.values()])
        delete_in(connection, "DELETE FROM task_results WHERE episode_id IN ({})", results)
        rows = [(episode_id, case.key, *values) for episode_id, (case, values) in results.items()]
        insert_rows(connection, schema.task_results, rows)


def save_task_result(
    database: Database, exchange_id: str, case: Case, result: TaskResult, earlier: Sequence[str]
) -> None:
    """Stores a task's result.

    For the episode of a stored exchange. It replaces the result of the `earlier` exchanges' episodes.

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
        answer, expected, note = (
            storable(clip(text, 2000)) or None for text in (result.answer, result.expected, result.note)
        )
        replaced = [episode_id, *connection.scalars(select(E.episode_id).where(E.id.in_(earlier)))]
        for table in (schema.task_results, schema.rewards):
            delete_in(connection, f"DELETE FROM {table.name} WHERE episode_id IN ({{}})", replaced)
        told = result.failed_stage, answer, expected, result.injected_errors, note
        insert_rows(connection, schema.task_results, [(episode_id, case.key, result.ending, *marks, *told)])
        if result.reward is not None:
            insert_rows(connection, schema.rewards, [(episode_id, result.reward, case.id)])
