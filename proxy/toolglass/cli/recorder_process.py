"""The recorder's process, which `serve` starts. `store.supervisor` describes how the two talk."""

import gc
import logging
import os
import select
import sys
from collections.abc import Sequence
from contextlib import suppress

from toolglass.cli.feed import Feed
from toolglass.config import Settings
from toolglass.errors import DatabaseUnreachableError, ToolglassError
from toolglass.experiments.versions import VersionedJudge
from toolglass.store.database import Database
from toolglass.store.location import locate, spool_dir
from toolglass.store.migrate import upgrade
from toolglass.store.recorder import Recorder
from toolglass.store.writer import Judged
from toolglass_adapters.jsonio import dumps, loads

_PAUSE_S = 0.2  # long enough for batches to form
_PAUSE_WHILE_WAITING_S = 1.0


def _emit(**event: str) -> None:
    with suppress(OSError):  # `serve` may have been killed, and what it spooled still has to be stored
        os.write(sys.stdout.fileno(), dumps(event) + b"\n")


class _Loop:
    def __init__(self, settings: Settings, quiet: bool) -> None:
        self._settings, self._feed = settings, None if quiet else Feed()
        self._state = "starting"

    def _announce(self, stored: Sequence[Judged], final: bool = False) -> None:
        for line in self._feed.lines(stored, final=final) if self._feed else ():
            _emit(say=line)

    def _enter(self, state: str, message: str) -> None:
        if state != self._state:
            self._state = state
            _emit(state=state, message=message)

    def _pass(self, database: Database, recorder: Recorder) -> None:
        try:
            if self._state != "ready":
                upgrade(database)
            if self._state == "starting":
                self._enter("ready", "")
            recorder.drain()
            self._enter("ready", "the database is available again")
        except DatabaseUnreachableError as error:
            self._enter("waiting", f"{error}. Traffic is relayed and spooled until it is.")

    def run(self) -> None:
        settings = self._settings
        judge = VersionedJudge(settings.named_upstreams(), settings.version_lookup)
        with (
            Database(locate(settings.db), create=True) as database,
            Recorder(database, spool_dir(settings), judge, self._announce) as recorder,
        ):
            stopping, pause = False, 0.0
            while not stopping:
                stopping = bool(select.select([sys.stdin], [], [], pause)[0])
                self._pass(database, recorder)
                self._announce((), final=stopping)
                pause = _PAUSE_S if self._state == "ready" else _PAUSE_WHILE_WAITING_S
        if self._state == "waiting":
            _emit(state="waiting", message=f"what is not stored yet stays in {spool_dir(settings)}")


def main() -> None:
    logging.basicConfig(format="toolglass: %(message)s")
    options = loads(sys.stdin.readline())
    gc.freeze()
    gc.set_threshold(20_000)  # a batch makes many objects and no cycles
    try:
        _Loop(Settings.model_validate(options["settings"]), options["quiet"]).run()
    except ToolglassError as error:
        _emit(state="failed", message=str(error))
        sys.exit(2)
