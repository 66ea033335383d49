"""What the operations that send requests share: a session, progress, and an orderly Ctrl-C."""

from collections.abc import Awaitable, Callable

from toolglass.api.blocking import run_blocking
from toolglass.config.settings import Settings
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.client.session import Session, open_session
from toolglass.experiments.client.workers import Workers
from toolglass.store.db.database import Database
from toolglass.util.monitor import Monitor
from toolglass.util.text import count
from toolglass_adapters.formats.records import MAX_LABEL, is_label


def checked_name(name: str, option: str) -> str:
    if not is_label(name) or name != name.strip():
        problem = f" must be at most {MAX_LABEL} printable characters, with no space at either end"
        raise ToolglassError(Option(option), problem)
    return name


def announcement(requests: int) -> str:
    return (
        f"Sending at most {count(requests, 'request')}, not counting the witness's replays. "
        "Ctrl-C stops, and keeps what was found."
    )


def send(
    settings: Settings,
    database: Database,
    work: Callable[[Session, Workers], Awaitable[object]],
    monitor: Monitor,
    task: str,
    steps: int,
    concurrency: int = 1,
) -> Workers:
    """Does the work through a private relay. If the result is `stopping`, Ctrl-C cut it short.

    Everything that was sent is stored either way.
    """

    async def in_session() -> None:
        async with open_session(settings, database) as session:
            await work(session, workers)

    def may_finish() -> bool:
        is_first = not workers.stopping
        workers.stop()
        if is_first:
            monitor.note("Finishing the requests in flight. Ctrl-C again cuts them off.")
        return is_first

    with monitor.progress(task, steps) as advance:
        workers = Workers(concurrency, advance)
        try:
            run_blocking(in_session(), may_finish)
        except KeyboardInterrupt:
            workers.stop()
    return workers
