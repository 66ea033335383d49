"""A further relay on the port that `serve` opened. `supervisor` describes how the two talk."""

import asyncio
import gc
import os
import signal
import socket
import sys
from contextlib import suppress

import uvloop

from toolglass.config.settings import Settings
from toolglass.relay.app import Relay
from toolglass.relay.http.server import serving
from toolglass.service.supervisor import emit, run_child
from toolglass.spool.writer import open_spool

CUT_OFF = signal.SIGUSR1
_REPORT_EVERY_S = 1


async def _relay(settings: Settings, listener: socket.socket, owner: str) -> None:
    loop, stop, spool = (asyncio.get_running_loop(), asyncio.Event(), open_spool(settings, owner))
    loop.add_reader(sys.stdin.fileno(), stop.set)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    async with Relay(settings, spool) as relay, serving(relay, listener) as server:

        def cut_off() -> None:
            server.cut_off()
            relay.witness.give_up()

        loop.add_signal_handler(CUT_OFF, cut_off)
        emit(state="ready", message="")
        gc.freeze()
        gc.set_threshold(5000)
        while not stop.is_set():
            emit(worker=os.getpid(), in_flight=server.in_flight, lost=spool.losses.lost)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _REPORT_EVERY_S)
        loop.remove_reader(sys.stdin.fileno())


def main() -> None:
    run_child(
        lambda settings, options: uvloop.run(
            _relay(settings, socket.socket(fileno=options["socket"]), options["owner"])
        )
    )
