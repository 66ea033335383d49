"""Looking after a database: `upgrade`, `reclassify`, `rescore`, `prune` and `copy`."""

import os
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Unpack

from toolglass.api.connect import settings_from
from toolglass.api.handle import Handle, Senders, filters_from
from toolglass.config.location import locate
from toolglass.config.plugins import load_plugins
from toolglass.config.sections import Retention, revised
from toolglass.errors import Option, ToolglassError
from toolglass.recorder import gold
from toolglass.recorder import reclassify as reclassifying
from toolglass.store.db import migrate
from toolglass.store.db.copy import copy_store, count_rows
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import matching_ids, plugins_used
from toolglass.store.query.gold import scored_ids
from toolglass.store.query.overview import stored_so_far
from toolglass.store.write.incidents import look
from toolglass.store.write.retention import Pruned, Pruner
from toolglass.util.files import FilePath
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore, When


@dataclass(frozen=True, slots=True)
class UpgradeResult:
    """A database's schema before and after `upgrade`."""

    name: str
    before: str | None
    """The schema that it had. None for a new database."""
    after: str


@dataclass(frozen=True, slots=True)
class ReclassifyResult:
    """What judging again changed."""

    judged: int
    changes: Counter[tuple[str, str]]
    """How many went from which outcome to which other."""
    kept: int
    """Those that kept their verdicts, because their exact bodies are not stored, or judging them crashed."""
    missing_plugins: list[str]
    """Those that took part in the old verdicts, and not in the new ones."""


@dataclass(frozen=True, slots=True)
class CopyResult:
    """What `copy` copied, and where to."""

    target: str
    """Its path or URL, without any password."""
    exchanges: int


def upgrade(db: FilePath | None = None, *, config: FilePath | None = None) -> UpgradeResult:
    """Creates a database, or brings it to this release's schema."""
    with Database(locate(settings_from(config, db).db), create=True) as database:
        before = migrate.upgrade(database)
        look(database)
        return UpgradeResult(database.location.name, before, migrate.revisions()[-1])


def reclassify(self: Handle, *, run: OneOrMore | None = None, monitor: Monitor = SILENT) -> ReclassifyResult:
    """Judges stored exchanges again, with this release and the plug-ins that are installed now."""
    filters = filters_from(run)
    with self.connected(writable=True) as database:
        ids = matching_ids(database, filters, ["exact"])
        kept = len(matching_ids(database, filters, ["redacted", "pruned", "none"]))
        missing = plugins_used(database, filters) - {plugin.name for plugin in load_plugins()}
        with monitor.progress("Reclassifying", len(ids)) as advance:
            changes, judged = reclassifying.reclassify(database, ids, advance)
            look(database, afresh=True)
    return ReclassifyResult(judged, changes, kept + len(ids) - judged, sorted(missing))


def rescore(self: Handle, *, monitor: Monitor = SILENT) -> int:
    """Scores the turns that have gold again, from their stored calls, and returns how many."""
    with self.connected(writable=True) as database:
        ids = scored_ids(database)
        with monitor.progress("Scoring", len(ids)) as advance:
            gold.rescore(database, ids, advance)
    return len(ids)


def prune(
    self: Handle,
    *,
    bodies: str | timedelta | None = None,
    verdicts: str | timedelta | None = None,
    max_size: str | None = None,
    shrink: bool = False,
    run: OneOrMore | None = None,
    model: OneOrMore | None = None,
    channel: OneOrMore | None = None,
    since: When | None = None,
    until: When | None = None,
    monitor: Monitor = SILENT,
    **senders: Unpack[Senders],
) -> Pruned:
    """Drops `bodies` and then `verdicts` older than an age such as `7d`, or down to a size such as `10GB`.

    What is not given is taken from the retention settings. `shrink` gives the space back. With a filter, only
    the matching exchanges are pruned, and only by the ages that are given.
    """
    given = {"bodies": bodies, "verdicts": verdicts, "max_size": max_size}
    limits = {key: value for key, value in given.items() if value is not None}
    filters = filters_from(run, model, channel, since, until, **senders)
    chosen: dict[str, object] = {"run": run, "model": model, "channel": channel, **senders}
    if empty := [name for name, value in chosen.items() if value is not None and not value]:
        raise ToolglassError(
            Option(empty[0]), " is empty, which would prune everything; leave it out for that"
        )
    is_filtered = filters != filters_from()
    if is_filtered and (max_size or not limits):
        ages = Option("bodies", "AGE"), " or ", Option("verdicts", "AGE")
        raise ToolglassError("with a filter, give ", *ages, " and no size; an age of 1s takes all that match")
    retention = revised(Retention() if is_filtered else self.settings.retention, limits, "retention")
    if not retention.is_set and not shrink:
        ages = Option("bodies", "AGE"), ", ", Option("verdicts", "AGE")
        raise ToolglassError("say what to prune: ", *ages, " or ", Option("max_size", "SIZE"))
    with self.connected(writable=True) as database:
        with monitor.progress("Pruning", stored_so_far(database)) as advance:
            pruned = Pruner(database, advance, filters if is_filtered else None).run(
                retention, always_sweep=True
            )
        if is_filtered and pruned.exchanges:
            look(database, afresh=True)
        database.settle_deletions(shrink=shrink)
    return pruned


def copy(self: Handle, target: FilePath, *, monitor: Monitor = SILENT) -> CopyResult:
    """Copies everything into a database that has no data yet, as from SQLite to PostgreSQL."""
    with self.connected() as source, Database(locate(os.fspath(target)), create=True) as copied:
        copied.require_unicode()
        migrate.upgrade(copied)
        with monitor.progress("Copying", count_rows(source)) as advance:
            return CopyResult(copied.location.name, copy_store(source, copied, advance))
