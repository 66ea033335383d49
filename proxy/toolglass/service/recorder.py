"""The recorder's process, which `serve` starts. `supervisor` describes how the two talk."""

import gc
import select
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolglass.analysis.reports.incidents import Incident
from toolglass.config.location import locate, spool_dir
from toolglass.config.settings import Settings
from toolglass.errors import DatabaseUnreachableError
from toolglass.recorder.drain import Recorder
from toolglass.recorder.quarantine import Deadline
from toolglass.recorder.stack_lookup import VersionedJudge
from toolglass.service.feed import Feed
from toolglass.service.metrics import VerdictMetrics
from toolglass.service.supervisor import emit, run_child
from toolglass.service.webhook import Webhook
from toolglass.store.db.database import Database, DatabaseMovedError
from toolglass.store.db.migrate import upgrade
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.query.incidents import open_incidents
from toolglass.store.write.incidents import look_once
from toolglass.util.extras import needing_extra
from toolglass.util.parsing import age_us
from toolglass.util.text import count, printable
from toolglass_adapters.wire.jsonio import JsonObject

if TYPE_CHECKING:
    from toolglass.service.spans import Spans

_METRICS_EVERY_S, _CHECK_EVERY_S, _LOOK_EVERY_S = 1, 2, 5
_PROGRESS_WITHIN_S, _PRUNED_WITHIN_S = 20, 3600
_PAUSE_S = 0.2  # long enough for batches to form
_PAUSE_WHILE_WAITING_S = 1.0


class _Watchers:
    """All that follows what is recorded."""

    def __init__(self, settings: Settings, quiet: bool) -> None:
        self._feed, self._spans = None if quiet else Feed(), _spans(settings)
        self._metrics, self._unsent, self._sent_at = VerdictMetrics(list(settings.all_channels())), False, 0.0
        self._incidents: Sequence[Incident] = []
        self._progress_at = 0.0

    def expect_progress(self, within_s: float = _PROGRESS_WITHIN_S) -> None:
        """Health is judged by this."""
        if within_s > _PROGRESS_WITHIN_S or time.monotonic() >= self._progress_at:
            emit(next_within_s=within_s)
            self._progress_at = time.monotonic() + (within_s == _PROGRESS_WITHIN_S)

    def show(self, incidents: Sequence[Incident]) -> None:
        """Those that go on."""
        known = {one.id for one in self._incidents}
        for incident in (one for one in incidents if one.id not in known and self._feed):
            emit(say=printable(str(incident)))
        if incidents != self._incidents:
            self._metrics.set_incidents(incidents)
            self._incidents, self._unsent = incidents, True

    def add(self, stored: Sequence[ExchangeRows], final: bool = False) -> None:
        self.expect_progress()
        for line in self._feed.lines(stored, final=final) if self._feed else ():
            emit(say=line)
        stored = [item for item in stored if not item.exchange.is_revision]  # those are counted already
        self._metrics.add(stored)
        self._unsent |= bool(stored)
        if self._unsent and time.monotonic() - self._sent_at > _METRICS_EVERY_S:
            emit(metrics=self._metrics.text())
            self._unsent, self._sent_at = False, time.monotonic()
        if self._spans:
            self._spans.add(stored)
            if final:
                self._spans.close()


def _spans(settings: Settings) -> "Spans | None":
    if settings.otlp_endpoint is None:
        return None
    with needing_extra("otel", "otlp_endpoint", "OpenTelemetry"):
        from toolglass.service.spans import Spans
    return Spans(settings.otlp_endpoint)


class _Loop:
    def __init__(self, settings: Settings, quiet: bool, owner: str) -> None:
        self._settings, self._watchers, self._owner = settings, _Watchers(settings, quiet), owner
        self._check_at = self._look_at = 0.0
        self._webhook = Webhook(settings.webhook_url) if settings.webhook_url else None
        self._state, self._prune_at, self._swept = "starting", 0.0, False

    def _enter(self, state: str, message: str) -> None:
        if state != self._state:
            self._state = state
            emit(state=state, message=message)
            self._watchers.expect_progress()

    def _prune_if_due(self, database: Database) -> None:
        retention = self._settings.retention
        if retention.is_set and time.monotonic() >= self._prune_at:
            from toolglass.store.write.retention import Pruner

            self._watchers.expect_progress(_PRUNED_WITHIN_S)
            pruned = Pruner(database).run(retention, always_sweep=not self._swept)
            self._prune_at, self._swept = time.monotonic() + (age_us(retention.every) or 0) / 1e6, True
            if pruned.bodies or pruned.exchanges:
                emit(
                    say=(
                        f"Retention dropped the bodies of {count(pruned.bodies, 'exchange')}, and "
                        f"{pruned.exchanges:,} whole."
                    )
                )

    def _look_if_due(self, database: Database, *, final: bool) -> None:
        is_due = final or time.monotonic() >= self._look_at
        if is_due and not look_once(database):
            self._look_at = time.monotonic() + _LOOK_EVERY_S
            with database.reading() as connection:
                self._watchers.show(open_incidents(connection))
        if self._webhook and is_due:
            self._webhook.step(database, final=final)

    def _while_waiting(self, error: DatabaseUnreachableError) -> str:
        if isinstance(error, DatabaseMovedError):
            return f"{error}. Recording goes on in a new one of that name."
        privacy = self._settings.privacy
        is_private = privacy.redact or privacy.patterns or privacy.metadata_only
        caution = " The spool holds its whole text, not redacted." if is_private else ""
        return f"{str(error).rstrip('.?')}. Traffic is relayed and spooled until it is.{caution}"

    def _pass(self, database: Database, recorder: Recorder, *, final: bool) -> None:
        try:
            if self._state != "ready":
                database.create()
                database.require_unicode()
                upgrade(database)
            elif time.monotonic() >= self._check_at:  # so that a fault shows with no traffic too
                self._check_at = time.monotonic() + _CHECK_EVERY_S
                database.check()
            if self._state == "starting":
                self._enter("ready", "")
            recorder.drain()
            self._enter("ready", "the database is available again")
            self._look_if_due(database, final=final)
            self._prune_if_due(database)
        except DatabaseUnreachableError as error:
            self._swept = False
            self._enter("waiting", self._while_waiting(error))

    def run(self) -> None:
        settings = self._settings
        judge = Deadline(VersionedJudge(settings))
        with (
            Database(locate(settings.db), create=True) as database,
            Recorder(database, spool_dir(settings), judge, self._watchers.add, self._owner) as recorder,
        ):
            stopping, pause = False, 0.0
            while not stopping:
                stopping = bool(select.select([sys.stdin], [], [], pause)[0])
                self._pass(database, recorder, final=stopping)
                if (
                    stopping and database.is_sqlite and self._state == "waiting"
                ):  # it may only have been moved
                    self._pass(database, recorder, final=stopping)
                self._watchers.add((), final=stopping)
                pause = _PAUSE_S if self._state == "ready" else _PAUSE_WHILE_WAITING_S
        if self._state == "waiting":
            emit(state="waiting", message=f"what is not stored yet stays in {spool_dir(settings)}")


def _record(settings: Settings, options: JsonObject) -> None:
    gc.freeze()
    gc.set_threshold(200_000)  # a batch makes many objects and no cycles
    _Loop(settings, options["quiet"], options["owner"]).run()


def main() -> None:
    run_child(_record)
