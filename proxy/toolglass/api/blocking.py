"""Runs a coroutine from plain code, also where an event loop is running already, as in a notebook."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T], may_finish: Callable[[], bool] = lambda: False) -> T:
    """The result of `work`, which gets a thread and a loop of its own.

    On Ctrl-C, `may_finish` says whether to go on waiting. If not, the work is cancelled, and the
    KeyboardInterrupt is raised once it has cleaned up.
    """
    loop, ended = asyncio.new_event_loop(), threading.Event()
    task = loop.create_task(work)

    def run_loop() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set()

    threading.Thread(target=run_loop, name="toolglass").start()
    while not ended.is_set():
        try:
            ended.wait(0.2)
        except KeyboardInterrupt:
            if not may_finish():
                with suppress(RuntimeError):  # the loop has just closed
                    loop.call_soon_threadsafe(task.cancel)
    if task.cancelled():
        raise KeyboardInterrupt
    return task.result()
