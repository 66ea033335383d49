"""Deletes what nothing needs any more. It searches without the write lock, and deletes in short turns."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, func, select

from toolglass.store.db import schema
from toolglass.store.db.bodies import load_segments
from toolglass.store.db.bulk import delete_in, execute_many
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, details
from toolglass.store.db.segments import hashes_in
from toolglass.util.batches import batched
from toolglass_adapters.model.exchange import BODIES

REFERENCES = tuple(details.c[name] for name in BODIES)
ROWS_AT_ONCE = 10_000


class NeededSegments:
    """The segments of the bodies that have been added so far."""

    def __init__(self) -> None:
        self._by_height: dict[int, set[bytes]] = defaultdict(set)  # a leaf can have the bytes of a branch
        self._last: dict[int, set[bytes]] = {}

    def __contains__(self, digest: bytes) -> bool:
        return any(digest in level for level in self._by_height.values())

    def add(self, connection: Connection, references: Iterable[bytes | None]) -> set[bytes]:
        """Adds bodies, and returns the segments that are new."""
        levels, self._last = defaultdict[int, set[bytes]](set), {}
        for reference in filter(None, references):
            levels[reference[0]].update(hashes_in(reference[1:]))
        for height in range(max(levels, default=0), -1, -1):
            unseen = self._last[height] = levels[height] - self._by_height[height]
            self._by_height[height] |= unseen
            for branch in load_segments(connection, unseen).values() if height else ():
                levels[height - 1].update(hashes_in(branch))
        return set[bytes]().union(*self._last.values())

    def take_back(self) -> None:
        """Undoes the last `add`."""
        for height, added in self._last.items():
            self._by_height[height] -= added


def _newest(connection: Connection) -> tuple[int, str] | None:
    last = select(func.max(E.arrival)).scalar_subquery()
    return connection.execute(select(E.arrival, E.id).where(E.arrival == last)).first()


def sweep_segments(database: Database) -> int:
    """Deletes those that no body needs, and returns how many."""
    needed, deleted = NeededSegments(), 0
    with database.reading() as connection:
        newest = _newest(connection)
        for rows in connection.execute(
            select(*REFERENCES).execution_options(yield_per=ROWS_AT_ONCE)
        ).partitions():
            needed.add(connection, (reference for row in rows for reference in row))
        stored = connection.scalars(select(schema.segments.c.hash).execution_options(yield_per=ROWS_AT_ONCE))
        unused = [digest for digest in stored if digest not in needed]
    for batch in batched(unused):
        with database.writing() as connection:
            # An exchange that came meanwhile may share one. Its `arrival` is higher, unless another
            # pruning has taken the newest away; then the rest is left for the next sweep.
            if newest and connection.scalar(select(E.arrival).where(E.id == newest[1])) != newest[0]:
                break
            since = select(*REFERENCES).join(schema.exchanges, E.id == details.c.exchange_id)
            rows = connection.execute(since.where(E.arrival > (newest[0] if newest else 0))).all()
            needed.add(connection, (reference for row in rows for reference in row))
            newest, gone = _newest(connection), [digest for digest in batch if digest not in needed]
            delete_in(connection, "DELETE FROM segments WHERE hash IN ({})", gone)
        deleted += len(gone)
    return deleted


def _delete_where(database: Database, table: Table, key: str, is_orphan: ColumnElement[bool]) -> None:
    with database.reading() as connection:
        keys = connection.scalars(select(table.c[key]).distinct().where(is_orphan)).all()
    for batch in batched(keys):
        with database.writing() as connection:
            connection.execute(table.delete().where(table.c[key].in_(batch), is_orphan))


def _sweep_toolsets(database: Database) -> None:
    """A schema is text from a request, so it goes with the last body that has it."""
    tools, used = schema.tools, select(E.toolset).where(E.toolset.is_not(None))
    _delete_where(database, tools, "toolset", tools.c.toolset.not_in(used))
    is_pruned = tools.c.parameters.is_not(None) & tools.c.toolset.not_in(used.where(E.body_state != "pruned"))
    with database.reading() as connection:
        has_some = connection.scalar(select(tools.c.toolset).where(is_pruned).limit(1))
    if has_some:
        with database.writing() as connection:
            connection.execute(tools.update().where(is_pruned).values(parameters=None))


def sweep_orphans(database: Database) -> None:
    """Deletes the links, prompts, tools, rewards, task results and cases of exchanges that are gone."""
    links = schema.links
    with database.reading() as connection:
        query = select(links.c.link_key, links.c.started_us, links.c.exchange_id)
        gone: Any = connection.execute(query.where(~exists().where(E.id == links.c.exchange_id))).all()
    sql = """
        DELETE FROM links WHERE link_key = ? AND started_us = ? AND exchange_id = ?
        AND NOT EXISTS (SELECT 1 FROM exchanges WHERE id = exchange_id)
    """
    for batch in batched(gone, ROWS_AT_ONCE):
        with database.writing() as connection:
            execute_many(connection, sql, list(map(tuple, batch)))
    texts = schema.prompt_texts
    _delete_where(database, texts, "hash", ~exists().where(schema.prompt_parts.c.hash == texts.c.hash))
    for table in (schema.rewards, schema.task_results):
        _delete_where(database, table, "episode_id", ~exists().where(table.c.episode_id == E.episode_id))
    _sweep_toolsets(database)
    scored = select(schema.scores.c.case_key).where(schema.scores.c.case_key.is_not(None))
    used = scored.union(select(schema.task_results.c.case_key))
    for table in (schema.cases, schema.case_tags):
        _delete_where(database, table, "case_key", table.c.case_key.not_in(used))
