"""Keeps a harness waiting while its call is held. Agents give up on a stream that has no events."""

import asyncio
import time
from collections.abc import Awaitable, Callable

_EVERY_S = 3
_UPSTREAM_SILENT_S = 120
"""After this the stack may have hung, and the harness's own time limit must be left to end the wait."""


class KeepAlive:
    """Calls `beat` whenever nothing has been sent for a few seconds, until it is stopped."""

    def __init__(self, beat: Callable[[], Awaitable[None]]) -> None:
        self._beat, self._task = beat, asyncio.create_task(self._run())
        self._sent_at = self._heard_at = time.monotonic()

    def note(self, *, has_sent: bool) -> None:
        """The upstream has sent something."""
        self._heard_at = time.monotonic()
        if has_sent:
            self._sent_at = self._heard_at

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(self._sent_at + _EVERY_S - time.monotonic())
            if (now := time.monotonic()) - self._sent_at >= _EVERY_S - 0.01:  # timers can fire early
                self._sent_at = now
                if now - self._heard_at < _UPSTREAM_SILENT_S:
                    await self._beat()

    def stop(self) -> None:
        self._task.cancel()
        del self._task  # a cycle would keep the parsed bodies until the next collection
