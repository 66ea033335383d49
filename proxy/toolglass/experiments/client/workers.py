"""Works through many requests, a bounded number at a time, until they are done or must stop."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from toolglass.errors import ToolglassError
from toolglass.experiments.client.session import lasting_failure
from toolglass.experiments.client.targets import Target
from toolglass.util.monitor import Advance, unwatched
from toolglass.verdicts import Verdict

T = TypeVar("T")

_GIVE_UP_AFTER = 5


class Workers:
    def __init__(self, concurrency: int = 1, progress: Advance = unwatched) -> None:
        self._concurrency, self._progress, self._done = concurrency, progress, 0
        self.stopping = False
        self._asked, self._failed = Counter[Target](), Counter[Target]()
        self._why: dict[Target, str] = {}

    def stop(self) -> None:
        """Send no more, and let the requests in flight finish."""
        self.stopping = True

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        self._progress(self._done)

    def note(self, target: Target, verdict: Verdict) -> None:
        """Counts the hopeless replies in a row."""
        self._asked[target] += 1
        why = lasting_failure(verdict)
        self._failed[target] = self._failed[target] + 1 if why else 0
        self._why[target] = why or ""

    def may_ask(self, target: Target) -> bool:
        return not self.stopping and self._failed[target] < _GIVE_UP_AFTER

    @property
    def dead(self) -> dict[Target, str]:
        """The targets that were given up, or never answered at all, and why."""
        return {
            target: self._why[target]
            for target, asked in self._asked.items()
            if self._failed[target] >= min(_GIVE_UP_AFTER, asked)
        }

    async def each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Does the work for each item. They start in their order."""
        waiting = iter(items)

        async def worker() -> None:
            for item in waiting:
                if self.stopping:
                    return
                await work(item)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._concurrency):
                    group.create_task(worker())
        except* ToolglassError as errors:
            raise errors.exceptions[0] from None
