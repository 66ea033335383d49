"""Which episodes are not independent, because they are repeats, views or replays of one case or seed."""

from sqlalchemy import Connection, func, select

from toolglass.analysis.filters import Filters
from toolglass.store.db.schema import E, case_tags, cases, exchanges, rewards, task_results
from toolglass.store.query.filters import passing


def cases_by_episode(connection: Connection, filters: Filters, *, has_replays: bool) -> dict[str, str]:
    """By what is known without gold. An episode that is not listed stands alone."""
    found: dict[str, str] = {}
    if has_replays:
        original = exchanges.alias("original")
        query = select(E.episode_id, func.coalesce(original.c.episode_id, E.replay_of))
        query = query.outerjoin(original, original.c.id == E.replay_of)
        found |= connection.execute(query.where(passing(filters), E.replay_of.is_not(None))).all()
    for query in (  # a later one knows better
        select(E.episode_id, E.case_id).where(passing(filters), E.case_id.is_not(None)),
        select(rewards.c.episode_id, rewards.c.task).where(rewards.c.task.is_not(None)),
        select(task_results.c.episode_id, task_results.c.case_key),
    ):
        found |= connection.execute(query).all()
    return found


def seeds_by_episode(connection: Connection) -> dict[str, str]:
    """The paper's independent unit is the seed, which only the tasks of its experiment have."""
    query = select(task_results.c.episode_id, cases.c.suite + " " + case_tags.c.value)
    query = query.join(cases, cases.c.case_key == task_results.c.case_key)
    query = query.join(case_tags, case_tags.c.case_key == cases.c.case_key).where(case_tags.c.name == "seed")
    return dict(connection.execute(query).all())
