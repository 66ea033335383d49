"""What a run already holds, so that it can be resumed, and what it was made with."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, exists, select

from toolglass.analysis.filters import NONE, Filters
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, details, exchanges, rewards, scores, snapshots, task_results
from toolglass.store.query.filters import passing
from toolglass.util.text import storable


class RunExchange(NamedTuple):
    id: str
    episode: str | None
    outcome: str
    status: int | None
    replay_of: str | None
    upstream: str | None
    model: str | None
    channel: str
    ending: str | None
    """Of its episode's task."""
    right: float | None
    """By its gold, or its episode's reward."""


def recorded_in(database: Database, run: str) -> list[RunExchange]:
    """The exchanges of a run, in starting order."""
    source = exchanges.outerjoin(scores, scores.c.exchange_id == E.id)
    for table in (task_results, rewards):
        source = source.outerjoin(table, table.c.episode_id == E.episode_id)
    query = select(
        E.id,
        E.episode_name,
        E.outcome,
        E.status,
        E.replay_of,
        E.upstream,
        E.model,
        E.channel,
        task_results.c.ending,
        scores.c.correct,
        rewards.c.reward,
    )
    with database.reading() as connection:
        rows = connection.execute(query.select_from(source).where(E.run == run).order_by(E.started_at))
        return [RunExchange._make((*row[:-2], row[-1] if row[-2] is None else row[-2])) for row in rows]


def snapshot_changes(connection: Connection, first: Collection[str], second: Collection[str]) -> list[str]:
    """What differs between two sets of runs, although it goes by the same name."""
    sides = [
        connection.execute(select(snapshots).where(snapshots.c.run.in_(runs))).all()
        for runs in (first, second)
    ]
    changes = []
    for name, content, words in (
        (
            "suite",
            "suite_hash",
            "The suite {} was edited between the runs, so a case may not be the same on both sides.",
        ),
        ("model", "model_digest", "The model {} had other weights or another Modelfile in the two runs."),
        ("model", "template_hash", "The model {} had another chat template in the two runs."),
        ("channel", "channel_config", "The channel {} was configured differently in the two runs."),
        (
            "suite",
            "sampling",
            "The suite {} was run with other sampling settings or another turn budget on each side.",
        ),
    ):
        before, after = (
            {
                (getattr(row, name), getattr(row, content))
                for row in side
                if name != "model" or getattr(row, content)
            }
            for side in sides
        )
        shared = {key for key, _ in before if key} & {key for key, _ in after}
        changes += [words.format(key) for key in sorted(shared & {key for key, _ in before ^ after})]
    return changes


def runs_relayed_by(database: Database, url: str, since_us: int) -> list[str]:
    """The runs of the requests to a model that came through the relay at this address."""
    query = select(E.run).distinct().join(details, details.c.exchange_id == E.id)
    came_there = details.c.wire.contains(f'"base_url":"{url}', autoescape=True)
    query = query.where(
        passing(Filters(since_us=since_us)), E.protocol.is_not(None), E.run.is_not(None), came_there
    )
    with database.reading() as connection:
        return sorted(connection.scalars(query))


def has_unauthorized(database: Database, runs: Collection[str], since_us: int) -> bool:
    """Whether an upstream answered one of these runs' requests with a 401."""
    query = select(E.id).where(passing(Filters(since_us=since_us)), E.run.in_(runs), E.status == 401)
    with database.reading() as connection:
        return connection.scalar(query.limit(1)) is not None


def unknown_runs(connection: Connection, runs: Sequence[str]) -> list[str]:
    named = (run for run in dict.fromkeys(runs) if run != NONE)
    return [run for run in named if not connection.scalar(select(exists().where(E.run == storable(run))))]
