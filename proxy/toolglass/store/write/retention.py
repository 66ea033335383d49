"""Retention: drops old bodies and text, then old verdicts, and then all that nothing needs any more."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, LargeBinary, Table, case, cast, exists, func, select, true

from toolglass.analysis.filters import Filters
from toolglass.config.sections import Retention, size_in_bytes
from toolglass.store.db import schema
from toolglass.store.db.bodies import sweep_segments
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, calls, details, exchanges, flags, observations, task_results
from toolglass.store.query.filters import at_time, passing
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
    connection.execute(observations.delete().where(observations.c.exchange_id.in_(ids)))
    episodes = select(E.episode_id).where(E.id.in_(ids))
    connection.execute(
        task_results.update().where(task_results.c.episode_id.in_(episodes)).values(answer=None)
    )
    connection.execute(exchanges.update().where(E.id.in_(ids)).values(body_state="pruned"))


def _delete(connection: Connection, ids: list[str]) -> None:
    for table in (details, calls, flags, observations, schema.scores, schema.reviews):
        connection.execute(table.delete().where(table.c.exchange_id.in_(ids)))
    connection.execute(exchanges.delete().where(E.id.in_(ids)))


def _delete_orphans(connection: Connection) -> None:
    def delete_unless(table: Table, *needs: ColumnElement[bool]) -> None:
        connection.execute(table.delete().where(*(~exists().where(need) for need in needs)))

    delete_unless(schema.links, schema.links.c.exchange_id == E.id)
    for table in (schema.rewards, task_results):
        delete_unless(table, table.c.episode_id == E.episode_id)
    used = (
        select(schema.scores.c.case_key)
        .where(schema.scores.c.case_key.is_not(None))
        .union(select(task_results.c.case_key))
    )
    for table in (schema.cases, schema.case_tags):
        connection.execute(table.delete().where(table.c.case_key.not_in(used)))


def stored_bytes(connection: Connection) -> int:
    """The size of what is stored.

    An estimate from the rows. A file's own size would not do: it stays as it is when rows go.
    """

    def length(column: ColumnElement[Any]) -> ColumnElement[int]:
        return (
            func.length(cast(column, LargeBinary))
            if connection.dialect.name == "sqlite"
            else func.octet_length(column)
        )

    parts: list[Any] = [
        select(func.count() * _ROW_BYTES).select_from(exchanges),
        select(func.sum(length(schema.segments.c.data) + _SEGMENT_BYTES)),
    ]
    parts += [select(*(func.sum(length(table.c[name])) for name in names)) for table, names in _TEXTS.items()]
    return sum(int(total or 0) for part in parts for total in connection.execute(part).one())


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
        with self._database.writing() as connection:
            _delete_orphans(connection)
            self.pruned.segments += sweep_segments(connection)

    def _down_to(self, most: int) -> None:
        """Drops the oldest until the store fits.

        Shared history goes only with its last user, so how much a step frees is known only afterwards.
        """
        while True:
            with self._database.reading() as connection:
                size, counts = (
                    stored_bytes(connection),
                    select(func.count(), func.count().filter(_HAS_TEXT)).select_from(exchanges),
                )
                rows, with_text = connection.execute(counts).one()
            if size <= most or not rows:
                return
            if with_text:
                share = (size - most) / max(1, size - rows * _ROW_BYTES)
                self._apply(_drop_text, self._oldest(_HAS_TEXT, int(with_text * max(share, 0.02)) + 1))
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
                        connection.execute(
                            schema.gaps.delete().where(schema.gaps.c.last_at < at_time(cutoff))
                        )
        if always_sweep or self.pruned != Pruned():  # an earlier pruning may have been cut short
            self._sweep()
        if retention.max_size:
            self._down_to(size_in_bytes(retention.max_size))
        if self.pruned != Pruned():
            self._database.settle_deletions()
        return self.pruned
