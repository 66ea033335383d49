"""Retention: drops old bodies and text, then old verdicts, and then all that nothing needs any more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from sqlalchemy import ColumnElement, Connection, LargeBinary, Table, case, cast, func, select, true

from toolglass.analysis.filters import Filters
from toolglass.config.sections import Retention, size_in_bytes
from toolglass.store.db import schema
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.observations import delete_observations, prompt_part_sizes
from toolglass.store.db.schema import E, calls, details, exchanges, flags, observations, task_results
from toolglass.store.query.filters import at_time, passing
from toolglass.store.write.sweep import REFERENCES, NeededSegments, sweep_orphans, sweep_segments
from toolglass.util import clock
from toolglass.util.batches import batched
from toolglass.util.monitor import Advance, unwatched
from toolglass.util.parsing import age_us
from toolglass.verdicts.causes import meaning_of
from toolglass.verdicts.checks import FLAGS
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.exchange import BODIES
from toolglass_adapters.wire.jsonio import dumps, loads

_ROW_BYTES = 900
"""What an exchange's verdict, index entries and links take, roughly."""
_SEGMENT_BYTES = 60
_BARE_BYTES = 200
"""What is left of an exchange's details once its text has gone, roughly."""
_STEP = 512
_HAS_TEXT = E.body_state != "pruned"
_WITH_TEXT = ("request_headers", "response_headers", "query", "error")
_TEXTS = {
    details: ("first_message", "last_message", "content", "error", "wire", "said"),
    calls: ("arguments", "unparsed"),
    observations: ("text", "reply"),
}


@dataclass(slots=True)
class Pruned:
    """How much retention dropped."""

    bodies: int = 0
    """Exchanges that lost their bodies and text, and kept their verdicts."""
    exchanges: int = 0
    segments: int = 0


def _drop_text(connection: Connection, ids: list[str]) -> None:
    rewritten = []
    sql = "SELECT id, cause, wire FROM exchanges JOIN details ON exchange_id = id WHERE id IN ({})"
    for exchange_id, cause, wire in select_in(connection, sql, ids):
        kept = {key: value for key, value in loads(wire).items() if key not in _WITH_TEXT} | {
            "oversize": True
        }
        rewritten.append((cause and meaning_of(cause), dumps(kept).decode(), exchange_id))
    cleared = ", ".join(
        f"{name} = NULL" for name in (*BODIES, "first_message", "last_message", "content", "error", "said")
    )
    execute_many(
        connection, f"UPDATE details SET {cleared}, reason = ?, wire = ? WHERE exchange_id = ?", rewritten
    )
    invented = (calls.c.fault == Outcome.UNKNOWN_TOOL) | calls.c.unparsed.is_not(None)
    withheld = {
        "name": case((invented, ""), else_=calls.c.name),
        "arguments": None,
        "unparsed": None,
        "problem": None,
    }
    connection.execute(calls.update().where(calls.c.exchange_id.in_(ids)).values(withheld))
    meaning = case({name: flag.meaning for name, flag in FLAGS.items()}, value=flags.c.flag, else_="")
    connection.execute(flags.update().where(flags.c.exchange_id.in_(ids)).values(detail=meaning))
    delete_observations(connection, ids)
    episodes = select(E.episode_id).where(E.id.in_(ids))
    connection.execute(
        task_results.update()
        .where(task_results.c.episode_id.in_(episodes))
        .values(answer=None, expected=None)
    )
    connection.execute(exchanges.update().where(E.id.in_(ids)).values(body_state="pruned"))


def _delete(connection: Connection, ids: list[str]) -> None:
    delete_observations(connection, ids)
    for table in (details, calls, flags, schema.scores, schema.reviews, schema.imports):
        connection.execute(table.delete().where(table.c.exchange_id.in_(ids)))
    connection.execute(exchanges.delete().where(E.id.in_(ids)))


def _length(connection: Connection, column: ColumnElement[Any]) -> ColumnElement[int]:
    is_sqlite = connection.dialect.name == "sqlite"
    return func.coalesce(
        func.length(cast(column, LargeBinary)) if is_sqlite else func.octet_length(column), 0
    )


def _text_bytes(connection: Connection, table: Table) -> ColumnElement[int]:
    return func.sum(reduce(add, (_length(connection, table.c[name]) for name in _TEXTS[table])))


def _segment_bytes(connection: Connection, *where: ColumnElement[bool]) -> int:
    sizes = func.sum(_length(connection, schema.segments.c.data) + _SEGMENT_BYTES)
    return int(connection.scalar(select(sizes).where(*where)) or 0)


def _schema_bytes(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(_length(connection, schema.tools.c.parameters)))) or 0)


def stored_bytes(connection: Connection) -> int:
    """The size of what is stored.

    An estimate from the rows. A file's own size would not do: it stays as it is when rows go.
    """
    rows = connection.scalar(select(func.count()).select_from(exchanges)) or 0
    texts = sum(int(connection.scalar(select(_text_bytes(connection, table))) or 0) for table in _TEXTS)
    prompts = int(connection.scalar(select(func.sum(_length(connection, schema.prompt_texts.c.text)))) or 0)
    return rows * _ROW_BYTES + _segment_bytes(connection) + texts + prompts + _schema_bytes(connection)


def _added_by(connection: Connection, ids: Sequence[str], needed: NeededSegments) -> int:
    """The bytes that keeping the text of these exchanges adds to that of those in `needed`."""
    rows = connection.execute(select(*REFERENCES).where(details.c.exchange_id.in_(ids)))
    new = needed.add(connection, [reference for row in rows for reference in row])
    texts = (select(_text_bytes(connection, one)).where(one.c.exchange_id.in_(ids)) for one in _TEXTS)
    segments = (_segment_bytes(connection, schema.segments.c.hash.in_(part)) for part in batched(new))
    return sum(int(connection.scalar(query) or 0) for query in texts) + sum(segments) - len(ids) * _BARE_BYTES


def _past_the_limit(connection: Connection, most: int) -> list[str]:
    """The exchanges whose text does not fit beside that of all newer ones, oldest first.

    Shared history goes only with its last user, so the sum has to start at the newest.
    """
    ids = list(connection.scalars(select(E.id).where(_HAS_TEXT).order_by(E.started_at.desc())))
    rows = connection.scalar(select(func.count()).select_from(exchanges)) or 0
    bare = (
        select(_text_bytes(connection, details))
        .join(exchanges, E.id == details.c.exchange_id)
        .where(~_HAS_TEXT)
    )
    room = most - rows * _ROW_BYTES - len(ids) * _BARE_BYTES - int(connection.scalar(bare) or 0)
    room -= _schema_bytes(connection)
    needed, needed_parts, kept, step = NeededSegments(), set[bytes](), 0, _STEP
    while step and kept < len(ids):
        more = ids[kept : kept + step]
        parts = {one: size for _, one, size in prompt_part_sizes(connection, more) if one not in needed_parts}
        if (added := _added_by(connection, more, needed) + sum(parts.values())) <= room:
            room, kept = room - added, kept + step
            needed_parts.update(parts)
        else:
            needed.take_back()
            step //= 2
    return ids[min(kept, len(ids) - 1) :][::-1]


class Pruner:
    def __init__(
        self, database: Database, progress: Advance = unwatched, only: Filters | None = None
    ) -> None:
        self._database, self._progress, self._only, self.pruned = database, progress, only, Pruned()

    def _oldest(self, where: ColumnElement[bool], limit: int | None = None) -> list[str]:
        with self._database.reading() as connection:
            query = select(E.id).where(where, passing(self._only) if self._only else true())
            return list(connection.scalars(query.order_by(E.started_at).limit(limit)))

    def _apply(self, change: Callable[[Connection, list[str]], None], ids: list[str]) -> None:
        """Changes exchanges in short transactions, so that a recorder gets its turn."""
        for batch in batched(ids):
            with self._database.writing() as connection:
                change(connection, batch)
            if change is _delete:
                self.pruned.exchanges += len(batch)
            else:
                self.pruned.bodies += len(batch)
            self._progress(self.pruned.bodies + self.pruned.exchanges)

    def _sweep(self) -> None:
        sweep_orphans(self._database)
        self.pruned.segments += sweep_segments(self._database)

    def _down_to(self, most: int) -> None:
        """Drops the oldest text until the store fits, and then the oldest verdicts."""
        while True:
            with self._database.reading() as connection:
                size, rows = (
                    stored_bytes(connection),
                    connection.scalar(select(func.count()).select_from(exchanges)),
                )
                if size <= most or not rows:
                    return
                ids = _past_the_limit(connection, most)
            if ids:
                self._apply(_drop_text, ids)
            else:
                self._apply(_delete, self._oldest(true(), int(rows * (size - most) / size) + 1))
            self._sweep()

    def run(self, retention: Retention, *, always_sweep: bool) -> Pruned:
        for change, age, where in (
            (_delete, retention.verdicts, true()),
            (_drop_text, retention.bodies, _HAS_TEXT),
        ):
            if age:
                cutoff = max(0, clock.now_us() - (age_us(age) or 0))
                self._apply(change, self._oldest(where & (E.started_at < at_time(cutoff))))
                if change is _delete and self._only is None:
                    with self._database.writing() as connection:
                        for ended in (schema.gaps.c.last_at, schema.incidents.c.ended_at):
                            connection.execute(ended.table.delete().where(ended < at_time(cutoff)))
        if always_sweep or self.pruned != Pruned():  # an earlier pruning may have been cut short
            self._sweep()
        if retention.max_size:
            self._down_to(size_in_bytes(retention.max_size))
        if self.pruned != Pruned():
            self._database.settle_deletions()
        return self.pruned
