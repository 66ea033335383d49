"""Reads what became of the tasks of episodes."""

from collections.abc import Collection

from sqlalchemy import Connection

from toolglass.store.db.bulk import select_in
from toolglass_adapters.wire.jsonio import JsonObject

_COLUMNS = ("case_id", "ending", "failed_stage", "grounded", "answer", "expected", "injected_errors", "note")


def tasks_of_episodes(connection: Connection, ids: Collection[str | None]) -> dict[str, JsonObject]:
    """For each that has a reward or ran a task: its `reward`, and the columns of `v_tasks`."""
    known, found = {one for one in ids if one}, dict[str, JsonObject]()
    sql = f"SELECT episode_id, {', '.join(_COLUMNS)} FROM v_tasks WHERE episode_id IN ({{}})"
    for episode_id, *values in select_in(connection, sql, known):
        found[episode_id] = dict(zip(_COLUMNS, values, strict=True)) | {"reward": None}
    sql = "SELECT episode_id, reward, task FROM rewards WHERE episode_id IN ({})"
    for episode_id, reward, task in select_in(connection, sql, known):
        found.setdefault(episode_id, dict.fromkeys(_COLUMNS) | {"case_id": task})["reward"] = reward
    return found
