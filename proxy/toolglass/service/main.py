"""What `serve` runs: the relay, the admin port and the recorder's process, until a signal stops them."""

import asyncio
import gc
import logging
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from toolglass.config.location import spool_dir
from toolglass.config.settings import Settings
from toolglass.relay.http.server import Server, listen, serving, url_of
from toolglass.service.console import Printer, banner
from toolglass.service.supervisor import Supervisor, child_options, emit, run_child
from toolglass.spool.owners import owning
from toolglass.spool.writer import Spool, open_spool
from toolglass.util.text import count
from toolglass_adapters.wire.jsonio import JsonObject

if TYPE_CHECKING:
    from toolglass.relay.witness import Witness
_OPEN_FILES = 65536
_LAST_RECORDS_S = 5


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


class _Service:
    def __init__(self, settings: Settings, options: JsonObject, printer: Printer, is_child: bool) -> None:
        self._settings, self._options, self._printer, self._is_child = settings, options, printer, is_child
        self._stop, self._hurry = asyncio.Event(), asyncio.Event()
        self._server: Server | None = None
        self._witness: Witness | None = None
        self._workers: list[Supervisor] = []
        self._verdict_metrics = ""
        self._in_flight: dict[int, int] = {}  # by the workers' numbers
        self._lost: dict[int, int] = {}  # by their process ids, so that a dead one's losses stay counted

    @property
    def _busy_with(self) -> int:
        return (self._server.in_flight if self._server else 0) + sum(self._in_flight.values())

    def _on_signal(self) -> None:
        if self._stop.is_set() and not self._is_child:
            self._hurry.set()
        if self._server and self._stop.is_set():
            from toolglass.service.worker import CUT_OFF

            self._server.cut_off()
            if self._witness:
                self._witness.give_up()
            for worker in self._workers:
                worker.send_signal(CUT_OFF)
        elif self._busy_with and not self._is_child:
            self._printer.say(
                f"Finishing {count(self._busy_with, 'exchange')} in flight. Ctrl-C again cuts them off."
            )
        elif self._witness and self._witness.pending and not self._is_child:
            waiting = count(self._witness.pending, "exchange")
            self._printer.say(f"Finishing the evidence on {waiting}. Ctrl-C again skips that.")
        self._stop.set()

    def _hear_recorder(self, event: JsonObject) -> None:
        if "say" in event:
            self._printer.say(event["say"])
        self._verdict_metrics = event.get("metrics", self._verdict_metrics)

    def _hear_worker(self, number: int, event: JsonObject) -> None:
        if "worker" in event:
            self._in_flight[number], self._lost[event["worker"]] = event["in_flight"], event["lost"]

    def _metrics(self, recorder: Supervisor, spool: Spool) -> tuple[bytes, bytes]:
        from toolglass.service.metrics import CONTENT_TYPE, RelayGauges

        vitals = RelayGauges(
            self._busy_with,
            spool.losses.lost + sum(self._lost.values()),
            recorder.health == "ready",
            spool.size,
        )
        return vitals.text() + self._verdict_metrics.encode(), CONTENT_TYPE

    @asynccontextmanager
    async def _further_workers(self, port: socket.socket) -> AsyncIterator[None]:
        with port.dup() as shared:  # this process closes its own when it stops accepting
            options, fds = self._options | {"socket": shared.fileno()}, [shared.fileno()]
            self._workers = [
                Supervisor(
                    "a worker",
                    "toolglass.service.worker",
                    options,
                    partial(self._hear_worker, number),
                    fds,
                )
                for number in range(1, self._settings.workers)
            ]
            try:
                await asyncio.gather(*(worker.started() for worker in self._workers))
                yield
            finally:
                if self._server:
                    self._server.should_exit = True
                stopping = asyncio.gather(*(worker.stop() for worker in self._workers))
                shared.close()
                await stopping

    async def _relay(self, recorder: Supervisor, port: socket.socket, admin: socket.socket | None) -> None:
        from toolglass.relay.app import Relay
        from toolglass.service.dashboard_proxy import DashboardProxy
        from toolglass.web.gateway import Gateway

        settings, spool = self._settings, open_spool(self._settings, self._options["owner"])
        dashboard = DashboardProxy(
            "toolglass.service.dashboard", self._options | {"base_url": f"{url_of(port)}/v1"}
        )
        front = Gateway(
            settings,
            dashboard,
            lambda: {"relay": "ready", "recorder": recorder.health},
            partial(self._metrics, recorder, spool),
        )
        relay = Relay(settings, spool)
        await recorder.started()
        async with (
            relay,
            dashboard,
            serving(front, admin) if admin else nullcontext(),
            serving(relay, port) as self._server,
            self._further_workers(port),
        ):
            self._witness, admin_url = relay.witness, url_of(admin) if admin else ""
            if self._is_child:
                emit(state="ready", url=url_of(port), admin_url=admin_url)
            else:
                self._printer.say(banner(settings, url_of(port), admin_url))
            gc.freeze()  # collections need not walk all that was imported
            gc.set_threshold(5000)
            await self._stop.wait()

    def _on_orphaned(self) -> None:
        asyncio.get_running_loop().remove_reader(sys.stdin.fileno())
        self._stop.set()

    async def _give_up_on(self, recorder: Supervisor) -> None:
        """After a second signal, the recorder has only a little longer."""
        await self._hurry.wait()
        await asyncio.sleep(_LAST_RECORDS_S)
        self._printer.say(f"What is not stored yet stays in {spool_dir(self._settings)}.")
        recorder.kill()

    async def run(self, port: socket.socket, admin: socket.socket | None) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, self._on_signal)
        if self._is_child:
            asyncio.get_running_loop().add_reader(sys.stdin.fileno(), self._on_orphaned)
        recorder = Supervisor(
            "the recorder", "toolglass.service.recorder", self._options, self._hear_recorder
        )
        try:
            await recorder.launched()  # it starts up while this process imports the rest
            await self._relay(recorder, port, admin)
        finally:
            impatient = asyncio.create_task(self._give_up_on(recorder))
            await recorder.stop()
            impatient.cancel()


def _run(settings: Settings, options: JsonObject, is_child: bool) -> None:
    _allow_many_connections()
    with ExitStack() as stack:
        port = stack.enter_context(listen(settings.host, settings.port, "port"))
        admin = None  # nobody asked `wrap` for a dashboard, which any local user could read
        if not settings.wrapped:
            admin = stack.enter_context(listen(settings.host, settings.admin_port, "admin_port"))
        options = options | {"owner": stack.enter_context(owning(spool_dir(settings)))}
        printer = Printer()
        stack.callback(printer.close)
        logging.basicConfig(
            format="toolglass: %(message)s", handlers=[logging.StreamHandler(printer)], force=True
        )
        uvloop.run(_Service(settings, options, printer, is_child).run(port, admin))


def run_service(settings: Settings, quiet: bool) -> None:
    """Relays in this process, until a signal stops it."""
    _run(settings, child_options(settings) | {"quiet": quiet}, is_child=False)


def main() -> None:
    """The process behind `toolglass.serve`. It also stops when its parent goes."""
    run_child(partial(_run, is_child=True))
