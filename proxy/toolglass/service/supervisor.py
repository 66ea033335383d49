"""Keeps a child process running: the recorder, or a further relay.

The child gets one line of JSON on its standard input, and finishes its work and exits when that input closes,
which also happens if this process is killed. It writes events to its standard output, one JSON object a line.
"""

import asyncio
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache, partial

from toolglass.config.plugins import load_plugins, load_the_same
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass_adapters.wire.jsonio import JsonObject, dumps, load_object, loads

_LONGEST_PAUSE_S = 5.0
_LONGEST_EVENT = 2**26

log = logging.getLogger(__name__)


@cache
def _event_pipe() -> int:
    """A child's standard output. Whatever else is printed there, as by a plug-in, goes to standard error."""
    pipe = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe


def emit(**event: object) -> None:
    """Sends an event from a child to its parent."""
    with suppress(OSError):  # the parent may have been killed, and the work still has to be finished
        line = memoryview(dumps(event) + b"\n")
        while line:
            line = line[os.write(_event_pipe(), line) :]


def child_command(module: str) -> list[str]:
    """The command line that runs a module's `main`."""
    # Ctrl-C and systemd's SIGTERM reach the whole group, but the child has to outlive the last exchange.
    deaf = "import signal as s; s.signal(s.SIGINT, s.SIG_IGN); s.signal(s.SIGTERM, s.SIG_IGN)"
    return [sys.executable, "-P", "-c", f"{deaf}; import {module} as m; m.main()"]


def child_options(settings: Settings) -> JsonObject:
    """What every child gets: this process's settings and plug-ins."""
    return {"settings": settings.model_dump(mode="json"), "plugins": list(map(asdict, load_plugins()))}


def run_child(work: Callable[[Settings, JsonObject], None]) -> None:
    """A child's start: it reads its options and loads its parent's plug-ins, and then does its work."""
    logging.basicConfig(format="toolglass: %(message)s")
    _event_pipe()
    options = loads(sys.stdin.readline())
    try:
        load_the_same(options["plugins"])
        work(Settings.model_validate(options["settings"]), options)
    except ToolglassError as error:
        emit(state="failed", message=str(error))
        sys.exit(2)


async def start_child(
    module: str, options: JsonObject, pass_fds: Sequence[int] = ()
) -> asyncio.subprocess.Process:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *child_command(module), stdin=pipe, stdout=pipe, pass_fds=pass_fds, limit=_LONGEST_EVENT
    )
    assert child.stdin is not None
    child.stdin.write(dumps(options) + b"\n")  # not as arguments, where a password would show
    return child


class Supervisor:
    def __init__(
        self,
        title: str,
        module: str,
        options: JsonObject,
        hear: Callable[[JsonObject], None],
        pass_fds: Sequence[int] = (),
    ) -> None:
        """Starts the child. `hear` gets each event that is not about the child's state."""
        self._title, self._hear, self._start = title, hear, partial(start_child, module, options, pass_fds)
        self._child: asyncio.subprocess.Process | None = None
        self.state = "starting"
        """`starting`, `ready`, `waiting` for the database, or `failed`."""
        self._message, self._is_killed = "", False
        self._due_at = float("inf")
        self._launched = asyncio.Event()
        self._reported = asyncio.Event()
        self._stopping = asyncio.Event()
        self._task = asyncio.create_task(self._supervise())

    @property
    def health(self) -> str:
        """Its state, or `stuck` if it has missed the time by which it promised to make progress."""
        return "stuck" if self.state == "ready" and time.monotonic() > self._due_at else self.state

    async def launched(self) -> None:
        await self._launched.wait()

    async def started(self) -> None:
        """Wait for the child's first word. Raises if it can never work."""
        await self._reported.wait()
        if self.state == "failed":
            raise ToolglassError(self._message)

    async def stop(self) -> None:
        """Let the child finish its work, and wait for it."""
        self._stopping.set()
        await self._task

    def send_signal(self, number: int) -> None:
        if self._child and self._child.returncode is None:
            self._child.send_signal(number)

    def kill(self) -> None:
        """Ends a child that is being stopped, for good."""
        self._is_killed = True
        self.send_signal(signal.SIGKILL)

    def _on_event(self, event: JsonObject) -> None:
        if "next_within_s" in event:
            self._due_at = time.monotonic() + event["next_within_s"]
        elif "state" not in event:
            self._hear(event)
        else:
            self.state, self._message = event["state"], event["message"]
            self._due_at = float("inf")
            if self._message and (self.state != "failed" or self._reported.is_set()):
                log.warning("%s", self._message)
            self._reported.set()

    async def _close_on_stop(self, pipe: asyncio.StreamWriter) -> None:
        try:
            await self._stopping.wait()
        finally:
            pipe.close()

    async def _run_once(self) -> int:
        child = self._child = await self._start()
        assert child.stdin is not None
        assert child.stdout is not None
        self._launched.set()
        closer = asyncio.create_task(self._close_on_stop(child.stdin))
        try:
            async for line in child.stdout:
                self._on_event(load_object(line) or {})
            return await child.wait()
        finally:
            closer.cancel()

    async def _supervise(self) -> None:
        pause = 0.1
        while True:
            last_try = self._stopping.is_set()
            status = await self._run_once()
            if (
                last_try
                or self._is_killed
                or (self._stopping.is_set() and (status == 0 or self.state == "failed"))
            ):
                return
            if not self._reported.is_set() and status >= 0:
                self._on_event({"state": "failed", "message": f"{self._title} exited with status {status}"})
            if self.state != "failed":
                log.warning("%s stopped with status %d, and is being restarted", self._title, status)
                pause = 0.1 if self.state == "ready" else pause
                self.state = "starting"
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            if self.state == "failed" and self._stopping.is_set():
                return
            pause = min(2 * pause, _LONGEST_PAUSE_S)
