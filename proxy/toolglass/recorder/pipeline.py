"""The way of every new exchange into the store: it is judged, made private, and then written and linked."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from toolglass.config.sections import RecordPolicy
from toolglass.recorder.judge import Judge, judged_together
from toolglass.recorder.observations import save_revisions
from toolglass.recorder.privacy import made_private
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.write.exchanges import store
from toolglass.verdicts import classify
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.headers import header

_GROUP_BYTES = 2**16


def _small_groups(exchanges: Iterable[Exchange]) -> Iterator[list[Exchange]]:
    """Groups to judge together. Parsed bodies are large, and a compressed one can be any size."""
    group, size = list[Exchange](), 0
    for exchange in exchanges:
        group.append(exchange)
        size += len(exchange.request_body) + len(exchange.response_body)
        headers = exchange.request_headers + exchange.response_headers
        if size > _GROUP_BYTES or header(headers, "content-encoding"):
            yield group
            group, size = [], 0
    yield group


def prepared(
    exchanges: Iterable[Exchange], policy: RecordPolicy, judge: Judge = classify
) -> Iterator[ExchangeRows]:
    """The rows to store for each exchange. It never fails."""
    for group in _small_groups(exchanges):
        for exchange in group if policy.replica_header else ():
            exchange.replica = (
                header(exchange.response_headers, policy.replica_header or "") or exchange.replica
            )
        for item in judged_together(group, policy.guard, judge):
            yield made_private(item, policy.privacy)


def record(database: Database, exchanges: Iterable[Exchange], policy: RecordPolicy) -> list[ExchangeRows]:
    """Prepares and stores exchanges in one transaction, and returns those that were new."""
    return store(database, list(prepared(exchanges, policy)))


def write(
    database: Database, items: Sequence[ExchangeRows], before_commit: Callable[[], None] | None = None
) -> int:
    """Stores prepared rows, revisions too, and returns how many exchanges were new."""
    new = store(database, items, before_commit) if items else []
    if revisions := [item for item in items if item.exchange.is_revision]:
        save_revisions(database, revisions)
    return len(new)
