"""Classifies exchanges and stores them. Relayed, imported and self-made requests all come through here."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias

from sqlalchemy import Connection

from toolglass.episodes.keys import encode_keys, link_keys
from toolglass.episodes.placement import Node, Placement
from toolglass.store.db import rows, schema, segments
from toolglass.store.db.bodies import save_segments
from toolglass.store.db.bulk import insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.migrate import known_revision
from toolglass.store.write.fingerprint import profile_of
from toolglass.store.write.linker import Linker, placement_row
from toolglass.verdicts import Verdict, classify, unanalysed
from toolglass_adapters.model.exchange import BODIES, Exchange

Judge: TypeAlias = Callable[[Exchange], Verdict]

_EXCHANGE_ROW = itemgetter(*schema.exchanges.columns.keys())
_bodies_of = attrgetter(*BODIES)
_DETAILS_ROW = itemgetter(*schema.details.columns.keys())

log = logging.getLogger(__name__)


@dataclass(slots=True)
class ExchangeRows:
    """A verdict as rows. It lets go of the parsed request, which is by far the largest part."""

    exchange: Exchange
    values: rows.Values
    calls: list[tuple[Any, ...]]
    flags: list[tuple[Any, ...]]
    node: Node | None

    @property
    def size(self) -> int:
        """Roughly how much memory it holds."""
        size = len(self.values["content"] or "") + len(self.values["error"] or "")
        for call in self.calls:
            size += 200 + len(call[3] or call[4] or "")
        return size + len(self.exchange.request_body) + len(self.exchange.response_body)


def as_rows(verdict: Verdict) -> ExchangeRows:
    exchange, keys = verdict.facts.exchange, link_keys(verdict)
    values = rows.verdict_values(verdict)
    values["link_keys"] = encode_keys(keys) if keys else None
    node = Node(exchange.id, exchange.started_us, keys, Placement(exchange.id)) if keys else None
    return ExchangeRows(exchange, values, rows.call_rows(verdict), rows.flag_rows(verdict), node)


def failed_on(exchange: Exchange, error: Exception) -> ExchangeRows:
    """An exchange that trips the classifier is kept whole, to be reclassified later."""
    kind = type(error).__name__  # the error's own text could quote the prompt
    log.warning("exchange %s is stored unanalysed: the classifier raised %s", exchange.id, kind)
    return as_rows(unanalysed(exchange, f"the classifier raised {kind}"))


def judged(exchange: Exchange, judge: Judge = classify) -> ExchangeRows:
    """Never fails."""
    try:
        return as_rows(judge(exchange))
    except Exception as error:
        return failed_on(exchange, error)


def placement_values(item: ExchangeRows) -> rows.Values:
    row = placement_row(item.node.placement if item.node else None)
    return dict(zip(Placement._fields, row, strict=True))


def insert_findings(connection: Connection, batch: Sequence[ExchangeRows]) -> None:
    insert_rows(connection, schema.calls, [row for item in batch for row in item.calls])
    insert_rows(connection, schema.flags, [row for item in batch for row in item.flags])


def _insert(connection: Connection, batch: Sequence[ExchangeRows]) -> None:
    linker = Linker(connection)
    linker.place([item.node for item in batch if item.node])
    found: dict[bytes, bytes] = {}
    last = connection.exec_driver_sql("SELECT max(arrival) FROM exchanges").scalar() or 0
    for arrival, item in enumerate(batch, last + 1):
        exchange, values = item.exchange, item.values
        values.update(placement_values(item), arrival=arrival, profile=profile_of(values))
        for name, body in zip(BODIES, _bodies_of(exchange), strict=True):
            if body and "request" in name:
                values[name] = segments.split_request(body, found)
            else:
                values[name] = segments.split_reply(body, found, exchange.started_us) if body else None
    save_segments(connection, found)
    insert_rows(connection, schema.exchanges, [_EXCHANGE_ROW(item.values) for item in batch])
    insert_rows(connection, schema.details, [_DETAILS_ROW(item.values) for item in batch])
    insert_findings(connection, batch)
    observed = (item.exchange for item in batch if item.exchange.observations)
    insert_rows(
        connection, schema.observations, [row for one in observed for row in rows.observation_rows(one)]
    )
    linker.save()


def store(
    database: Database, batch: Sequence[ExchangeRows], before_commit: Callable[[], None] | None = None
) -> list[ExchangeRows]:
    """Store, in one transaction, those whose ids are new, and return them."""
    for item in batch:
        item.values.update(rows.recorded_values(item.exchange))
        if "guard" not in item.values:
            item.values.update(dict.fromkeys(rows.GUARD_COLUMNS))
    by_id = {item.exchange.id: item for item in reversed(batch)}
    with database.writing() as connection:
        known_revision(database, connection)  # a newer replica may have migrated it since this one started
        for (known,) in select_in(connection, "SELECT id FROM exchanges WHERE id IN ({})", by_id):
            del by_id[known]
        new = list(reversed(by_id.values()))
        _insert(connection, new)
        if before_commit:
            before_commit()
    return new
