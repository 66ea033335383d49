"""What the commands that send requests share: a session, a progress bar, and an orderly Ctrl-C."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

from toolglass.cli.progress import note, progress
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.session import Session, open_session
from toolglass.experiments.client.workers import Workers
from toolglass.store.db.database import Database
from toolglass_adapters.formats.records import is_label

INTERRUPTED = 130


def checked_name(name: str, option: str) -> str:
    if not is_label(name) or name != name.strip():
        raise ToolglassError(
            f"{option} must be at most 200 printable characters, with no space at either end"
        )
    return name


def send(
    settings: Settings,
    database: Database,
    work: Callable[[Session, Workers], Awaitable[object]],
    title: str,
    steps: int,
    concurrency: int = 1,
) -> Workers:
    """If the result is `stopping`, Ctrl-C stopped the work. Everything sent is stored either way."""

    async def in_session(workers: Workers) -> None:
        async with open_session(settings, database) as session:
            await work(session, workers)

    async def until_signalled(workers: Workers) -> None:
        def on_signal() -> None:
            if workers.stopping:
                task.cancel()
            else:
                note("Finishing the requests in flight. Ctrl-C again cuts them off.")
            workers.stop()

        task = asyncio.create_task(in_session(workers))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    with progress(title, steps) as advance:
        workers = Workers(concurrency, advance)
        asyncio.run(until_signalled(workers))
    return workers
