"""Gives stored exchanges their verdicts and scores again, from their exact bytes."""

from collections import Counter
from collections.abc import Sequence

from toolglass.recorder.gold import judged_with_gold, score_turns
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import in_batches
from toolglass.store.query.gold import StoredGold, stored_gold
from toolglass.store.write.verdicts import rewrite_verdicts
from toolglass.util.monitor import Advance, unwatched


def reclassify(
    database: Database, ids: Sequence[str], progress: Advance = unwatched
) -> Counter[tuple[str, str]]:
    """Commits as it goes, so a live recorder is never kept waiting for long."""
    changes, done = Counter[tuple[str, str]](), 0
    known: dict[str, StoredGold] = {}
    for exchanges in in_batches(database, ids):
        with database.reading() as connection:
            gold = stored_gold(connection, [exchange.id for exchange in exchanges], known)
        batch = [judged_with_gold(exchange, gold.get(exchange.id)) for exchange in exchanges]
        with database.writing() as connection:
            changes += rewrite_verdicts(connection, batch)
            score_turns(connection, gold)
        progress(done := done + len(batch))
    return changes
