"""What `serve` runs: the relay, the admin port and the recorder's process, until a signal stops them."""

import asyncio
import gc
import logging
import os
import queue
import resource
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import uvloop

from toolglass.config import Settings
from toolglass.relay.server import Server, listen, serving, url_of
from toolglass.store.location import locate, spool_dir
from toolglass.store.spool import Spool
from toolglass.store.supervisor import Supervisor
from toolglass.text import count, printable

if TYPE_CHECKING:
    from toolglass.relay.app import Relay

_OPEN_FILES = 65536


class _Printer:
    """Prints from a thread, and drops lines rather than let an unread pipe stall the relay."""

    def __init__(self) -> None:
        self._lines: queue.Queue[tuple[int, str] | None] = queue.Queue(1000)
        self._thread = threading.Thread(target=self._print, daemon=True)
        self._thread.start()

    def _print(self) -> None:
        while item := self._lines.get():
            with suppress(OSError):
                os.write(item[0], printable(item[1]).encode() + b"\n")

    def say(self, line: str, fd: int = 1) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait((fd, line))

    def write(self, line: str) -> None:
        """As a stream for the log."""
        self.say(line.rstrip("\n"), fd=2)

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._thread.join(timeout=1)


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _banner(settings: Settings, relay_url: str, admin_url: str) -> str:
    upstreams = settings.named_upstreams()
    lines = [f"Point your harness at   base_url = {relay_url}/v1"]
    for name, upstream in upstreams.items():
        shown = f" (/upstream/{name})" if len(upstreams) > 1 else ""
        lines.append(f"Relaying to             {upstream.address}{shown}")
    lines += [
        f"Recording in            {locate(settings.db).name}",
        f"Dashboard               {admin_url}/",
        f"Health                  {admin_url}/healthz",
    ]
    return "\n".join([*lines, "Ctrl-C stops.\n"])


class _Service:
    def __init__(self, settings: Settings, quiet: bool, printer: _Printer) -> None:
        self._settings, self._quiet, self._printer = settings, quiet, printer
        self._stop = asyncio.Event()
        self._server: Server | None = None

    def _on_signal(self) -> None:
        server = self._server
        if server and self._stop.is_set():
            server.cut_off()
        elif server and server.server_state.tasks:
            waiting = count(len(server.server_state.tasks), "exchange")
            self._printer.say(f"Finishing {waiting} in flight. Ctrl-C again cuts them off.")
        self._stop.set()

    async def _relay(
        self, relay: "Relay", recorder: Supervisor, port: socket.socket, admin: socket.socket
    ) -> None:
        from toolglass.web.apart import DashboardApart
        from toolglass.web.front import Front

        options = {"settings": self._settings.model_dump(mode="json"), "base_url": f"{url_of(port)}/v1"}
        await recorder.started()
        async with (
            relay,
            DashboardApart("toolglass.cli.dashboard", options) as dashboard,
            serving(Front(dashboard, lambda: {"relay": "ready", "recorder": recorder.state}), admin),
            serving(relay, port) as self._server,
        ):
            self._printer.say(_banner(self._settings, url_of(port), url_of(admin)))
            gc.freeze()  # collections need not walk all that was imported
            gc.set_threshold(5000)
            await self._stop.wait()

    async def run(self, port: socket.socket, admin: socket.socket) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, self._on_signal)
        options = {"settings": self._settings.model_dump(mode="json"), "quiet": self._quiet}
        recorder = Supervisor("toolglass.cli.recorder_process", options, self._printer.say)
        try:
            await recorder.launched()  # it starts up while this process imports the rest
            from toolglass.relay.app import Relay

            await self._relay(Relay(self._settings, Spool(spool_dir(self._settings))), recorder, port, admin)
        finally:
            await recorder.stop()


def run_service(settings: Settings, quiet: bool) -> None:
    settings.check_for_relaying()
    locate(settings.db)
    _allow_many_connections()
    with ExitStack() as stack:
        port = stack.enter_context(listen(settings.host, settings.port, "--port"))
        admin = stack.enter_context(listen(settings.host, settings.admin_port, "--admin-port"))
        printer = _Printer()
        stack.callback(printer.close)
        logging.basicConfig(
            format="toolglass: %(message)s", handlers=[logging.StreamHandler(printer)], force=True
        )
        uvloop.run(_Service(settings, quiet, printer).run(port, admin))
