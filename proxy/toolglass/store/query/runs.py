"""What a run already holds, so that it can be resumed, and what it was made with."""

from collections.abc import Collection, Iterable
from hashlib import sha256
from importlib.metadata import version
from typing import NamedTuple

from sqlalchemy import Connection, select

from toolglass.channels import Channel
from toolglass.channels.definition import stored_form
from toolglass.store.db.bulk import insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import exchanges, rewards, scores, snapshots, task_results
from toolglass.store.query.filters import E
from toolglass.util import clock
from toolglass.util.text import storable
from toolglass_adapters.wire.jsonio import JsonObject, dumps


class RunExchange(NamedTuple):
    id: str
    episode: str | None
    outcome: str
    status: int | None
    replay_of: str | None
    ending: str | None
    """Of its episode's task."""
    right: float | None
    """By its gold, or its episode's reward."""


def recorded_in(database: Database, run: str) -> list[RunExchange]:
    """In starting order."""
    source = exchanges.outerjoin(scores, scores.c.exchange_id == E.id)
    for table in (task_results, rewards):
        source = source.outerjoin(table, table.c.episode_id == E.episode_id)
    query = select(
        E.id,
        E.episode_name,
        E.outcome,
        E.status,
        E.replay_of,
        task_results.c.ending,
        scores.c.correct,
        rewards.c.reward,
    )
    with database.reading() as connection:
        rows = connection.execute(query.select_from(source).where(E.run == run).order_by(E.started_at))
        return [RunExchange._make((*row[:-2], row[-1] if row[-2] is None else row[-2])) for row in rows]


class Snapshot(NamedTuple):
    upstream: str
    model: str
    channel: Channel
    suite: str | None = None
    suite_hash: str | None = None
    sampling: JsonObject | None = None


def save_snapshots(database: Database, run: str, made_with: Iterable[Snapshot]) -> None:
    """One row for each stack and version that answered. Resuming with the same set-up adds none."""
    rows = {}
    with database.writing() as connection:
        setup = (E.upstream, E.model, E.channel, E.stack, E.stack_version)
        seen = connection.execute(select(*setup).distinct().where(E.run == run, E.status != 502)).all()
        for one in made_with:
            where = (one.upstream, storable(one.model), one.channel.name)
            config, sampling = (
                dumps(stored_form(one.channel), sort_keys=True),
                dumps(one.sampling, sort_keys=True),
            )
            for found in (row for row in seen if tuple(row[:3]) == where):
                described = (one.suite and storable(one.suite), one.suite_hash, *where, config.decode())
                row = (
                    run,
                    *described,
                    None if one.sampling is None else sampling.decode(),
                    *found[3:],
                    version("toolglass"),
                )
                rows[sha256(dumps(row)).hexdigest()[:24]] = row
        for (known,) in select_in(
            connection, "SELECT snapshot_key FROM snapshots WHERE snapshot_key IN ({})", rows
        ):
            del rows[known]
        now = clock.iso(clock.now_us())
        insert_rows(connection, snapshots, [(key, now, *row) for key, row in rows.items()])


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
        ("channel", "channel_config", "The channel {} was configured differently in the two runs."),
        (
            "suite",
            "sampling",
            "The suite {} was run with other sampling settings or another turn budget on each side.",
        ),
    ):
        before, after = ({(getattr(row, name), getattr(row, content)) for row in side} for side in sides)
        shared = {key for key, _ in before if key} & {key for key, _ in after}
        changes += [words.format(key) for key in sorted(shared & {key for key, _ in before ^ after})]
    return changes
