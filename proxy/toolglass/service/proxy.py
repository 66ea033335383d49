"""`serve` for Python: the same processes as the command's, started and stopped by the caller."""

import atexit
import logging
import shlex
import subprocess
import time
from contextlib import AbstractContextManager, suppress
from threading import Thread, Timer
from typing import IO, Any

from toolglass.api.connect import record_spooled
from toolglass.api.store import Store
from toolglass.config.location import spool_dir
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.service.settings import service_settings
from toolglass.service.supervisor import child_command, child_options
from toolglass.spool.activity import pending_in
from toolglass.store.db.database import Database
from toolglass.util.clock import SHORT_ID
from toolglass.util.files import FilePath
from toolglass.util.monitor import Monitor
from toolglass.util.parsing import OneOrMore
from toolglass.util.text import count, printable
from toolglass_adapters.wire.jsonio import dumps, load_object

_LAST_RECORDS_S = 1
_FINISH_S = 5
_EVIDENCE_S = 30
_SIGNALS_APART_S = 0.2  # two that come together count as one
_QUIET_S = 1.5
_STORING = "Toolglass is storing the last exchanges."
log = logging.getLogger(__name__)


def _log_lines(stream: IO[bytes]) -> None:
    with stream:
        for line in stream:
            log.warning("%s", line.decode(errors="replace").rstrip().removeprefix("toolglass: "))


class Proxy(Store):
    """A running proxy, and the `Store` that it records in. Leaving a `with` block stops it.

    Each operation sees every exchange that had ended when it was called, and works after the stop too.
    """

    url: str
    """The relay's address, for clients that add `/v1` or `/api` themselves."""
    admin_url: str
    """The dashboard's address."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        pipe, self._is_hurried = subprocess.PIPE, False
        # In a session of its own, so that interrupting a notebook's cell does not stop it.
        self._process = process = subprocess.Popen(
            child_command("toolglass.service.main"),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        Thread(target=_log_lines, args=[process.stderr], daemon=True).start()
        atexit.register(self.stop)
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def _wait_until_ready(self) -> None:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._process.stdin.write(dumps(child_options(self.settings) | {"quiet": True}) + b"\n")
        self._process.stdin.flush()
        event = load_object(self._process.stdout.readline()) or {}
        if event.get("state") != "ready":
            raise ToolglassError(
                event.get("message") or f"the proxy exited with status {self._process.wait()}"
            )
        self.url, self.admin_url = event["url"], event["admin_url"]

    @property
    def base_url(self) -> str:
        """What to give an OpenAI client as its `base_url`."""
        return f"{self.url}/v1"

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def _pending(self) -> int:
        return pending_in(spool_dir(self.settings))

    def _wait_for_evidence(self) -> None:
        deadline = time.monotonic() + _EVIDENCE_S
        while self._pending and self.is_running and time.monotonic() < deadline:
            time.sleep(0.02)

    def connected(self, *, writable: bool = False) -> AbstractContextManager[Database]:
        if self.is_running:
            # In this order: a replay is pending only once its exchange's record has ended.
            record_spooled(self.settings, _LAST_RECORDS_S)
            self._wait_for_evidence()
            record_spooled(self.settings, 0)
        return super().connected(writable=writable)

    def assert_ok(self) -> None:
        """Raises AssertionError, with the findings, if a fault reached the harness or no request came."""
        __tracebackhide__ = True
        report = self.report()
        if not (report.groups or report.left_out):
            raise AssertionError(f"No request came through the proxy at {self.base_url}.")
        if not report.ok:
            listed = [
                f"- {one.message} {one.evidence or ''} Blame: {one.blame}. "
                f"See: toolglass show {one.example_id[-SHORT_ID:]} --db {shlex.quote(self.name)}"
                for one in report.findings
                if one.turns_lost
            ]
            raise AssertionError(printable("\n".join([" ".join(report.summary.sentences()), *listed])))

    def stop(self) -> None:
        """Stops the proxy, and returns once all is stored. Exchanges in flight get five seconds to end."""
        atexit.unregister(self.stop)
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        if hasattr(self, "url"):
            process.terminate()  # closing its input may not do: a process that the caller forked holds it too
        else:
            process.kill()
        began = time.monotonic()
        while self.is_running:
            time.sleep(0.02)
            waited_s = time.monotonic() - began
            is_late = waited_s > _FINISH_S and (waited_s > _FINISH_S + _EVIDENCE_S or not self._pending)
            if is_late or (self._is_hurried and waited_s > _SIGNALS_APART_S):
                process.terminate()
                break
        process.wait()
        with suppress(OSError):
            process.stdin.close()
        process.stdout.close()

    def __exit__(self, *_: object) -> None:
        self.stop()


class WrapProxy(Proxy):
    """The proxy of `wrap`, whose user is waiting at the terminal while it stops."""

    def skip_the_evidence(self) -> None:
        """Ends the wait in `stop`. A signal handler may call it."""
        self._is_hurried = True

    def stop_aloud(self, monitor: Monitor) -> None:
        def explain() -> None:
            what = f"the evidence on {count(waiting, 'exchange')}" if (waiting := self._pending) else None
            monitor.note(f"Toolglass is finishing {what}. Ctrl-C skips that." if what else _STORING)

        (notice := Timer(_QUIET_S, explain)).start()
        try:
            self.stop()
        finally:
            notice.cancel()


def serve(
    upstream: OneOrMore | None = None,
    *,
    db: FilePath | None = None,
    channel: str | None = None,
    witness: bool | None = None,
    port: int | None = 0,
    admin_port: int | None = 0,
    config: FilePath | None = None,
    **settings: Any,
) -> Proxy:
    """Starts a proxy in front of `upstream`, and returns when it is ready.

    It takes free ports unless it is given others, or None for those of the settings. Any further keyword is a
    setting, such as `privacy={"redact": True}`.
    """
    given = settings | {
        "db": db,
        "channel": channel,
        "witness": witness,
        "port": port,
        "admin_port": admin_port,
    }
    return Proxy(service_settings(upstream, config, relays=True, **given))
