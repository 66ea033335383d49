"""The gold, rewards and task results that an export carries beside its exchanges."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select

from toolglass.store.db.schema import E, case_tags, cases, exchanges, rewards, scores, task_results
from toolglass_adapters.formats.labels import TASK_RESULT_KEYS
from toolglass_adapters.wire.jsonio import JsonObject, loads


def _cases(connection: Connection, keys: Collection[str]) -> dict[str, JsonObject]:
    found = {
        row.case_key: {
            "key": row.case_key,
            "suite": row.suite,
            "id": row.case_id,
            "tags": {},
            **loads(row.gold),
        }
        for row in connection.execute(select(cases).where(cases.c.case_key.in_(keys)))
    }
    for key, name, value in connection.execute(select(case_tags).where(case_tags.c.case_key.in_(keys))):
        found[key]["tags"][name] = value
    return found


def labels_to_export(connection: Connection, ids: Sequence[str], done: set[str]) -> dict[str, JsonObject]:
    """The further keys of each exchange's line. `done` gains the episodes that have had theirs."""
    source = exchanges.outerjoin(scores, scores.c.exchange_id == E.id)
    query = select(E.id, E.episode_id, scores.c.case_key).select_from(source).where(E.id.in_(ids))
    rows = connection.execute(query.order_by(E.started_at, E.id)).all()
    episodes = {row.episode_id for row in rows} - done
    earned, results = (
        {
            row.episode_id: row._asdict()
            for row in connection.execute(select(table).where(table.c.episode_id.in_(episodes)))
        }
        for table in (rewards, task_results)
    )
    known = _cases(connection, {row.case_key for row in rows} | {one["case_key"] for one in results.values()})
    found: dict[str, JsonObject] = {}
    for exchange_id, episode_id, case_key in rows:
        found[exchange_id] = labels = {"gold": known[case_key]} if case_key in known else {}
        if reward := earned.pop(episode_id, None):
            labels |= {"reward": reward["reward"], "task": reward["task"]}
        if result := results.pop(episode_id, None):
            labels["task_result"] = {key: result[key] for key in TASK_RESULT_KEYS} | {
                "gold": known[result["case_key"]]
            }
    done |= episodes
    return found
