"""Gives stored exchanges their verdicts and scores again, from their exact bytes."""

import logging
import signal
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing import get_context
from typing import Any, Self

from toolglass.recorder.gold import judged_with_gold, score_turns
from toolglass.recorder.quarantine import cpu_limit
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.query.exchanges import in_batches
from toolglass.store.query.gold import StoredGold, stored_gold
from toolglass.store.write.verdicts import rewrite_verdicts
from toolglass.util.monitor import Advance, unwatched
from toolglass_adapters.model.exchange import BODIES, Exchange

log = logging.getLogger(__name__)


def _judged_in_time(exchange: Exchange, gold: StoredGold | None) -> ExchangeRows:
    with cpu_limit():
        item = judged_with_gold(exchange, gold)
    no_bodies: dict[str, Any] = dict.fromkeys(BODIES, b"")  # the caller has them
    item.exchange = replace(exchange, **no_bodies)
    return item


class _Judge:
    """Judges in another process, which an exchange can cost no more than the recorder's deadline."""

    def __init__(self) -> None:
        self._pool = self._new_pool()

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        # Forked, since the other ways run a script's own top level again.
        return ProcessPoolExecutor(1, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_DFL))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def all_of(self, exchanges: list[Exchange], gold: dict[str, StoredGold]) -> list[ExchangeRows]:
        """Those that it survives."""
        items, waiting = list[ExchangeRows](), exchanges[::-1]
        while waiting:
            try:
                rest = waiting[::-1]
                for item in self._pool.map(_judged_in_time, rest, [gold.get(one.id) for one in rest]):
                    item.exchange = waiting.pop()
                    items.append(item)
            except BrokenProcessPool:
                why = "judging it crashed, or took too long"
                log.warning("exchange %s keeps its verdict: %s", waiting.pop().id, why)
                self._pool.shutdown()
                self._pool = self._new_pool()
        return items


def reclassify(
    database: Database, ids: Sequence[str], progress: Advance = unwatched
) -> tuple[Counter[tuple[str, str]], int]:
    """The changes of outcome, and how many were judged. It commits as it goes, for a recorder's sake."""
    changes, done, judged = Counter[tuple[str, str]](), 0, 0
    known: dict[str, StoredGold] = {}
    with _Judge() as judge:
        for exchanges in in_batches(database, ids):
            with database.reading() as connection:
                gold = stored_gold(connection, [exchange.id for exchange in exchanges], known)
            batch = judge.all_of(exchanges, gold)
            with database.writing() as connection:
                changes += rewrite_verdicts(connection, batch)
                score_turns(connection, gold)
            judged += len(batch)
            progress(done := done + len(exchanges))
    return changes, judged
