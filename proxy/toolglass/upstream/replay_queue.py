"""Runs an upstream's replays: one at a time, and only while it is idle.

A replay puts its own prompt into the stack's cache, where the next live turn expects the newest turn's.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

_POLL_S = 0.05
_MOST_BYTES = 256 * 2**20
_MOST_TRIES = 5
_TURNS_KEPT = 64
Job: TypeAlias = Callable[[], Coroutine[Any, Any, None]]


class QueuedTurn(NamedTuple):
    number: int
    """In the order of their arrival."""
    history: tuple[int, ...]

    def follows(self, other: "QueuedTurn") -> bool:
        size = len(other.history)
        return (
            self.number > other.number and len(self.history) > size and self.history[:size] == other.history
        )


@dataclass(slots=True, eq=False)
class WaitingReplay:
    urgency: int
    """0 for a failure, 1 for a call, and 2 for prose."""
    size: int
    run: Job
    turn: QueuedTurn | None = None
    tries: int = 0

    def is_outdated_by(self, later: QueuedTurn) -> bool:
        """Only a failure is worth taking its conversation back for."""
        return self.urgency > 0 and self.turn is not None and later.follows(self.turn)


class ReplayQueue:
    def __init__(
        self, limit: int, quiet_s: float, is_busy_elsewhere: Callable[[], bool], on_change: Callable[[], None]
    ) -> None:
        """`quiet_s` is how long the upstream must have been idle, so that an agent's turn comes first."""
        self._limit, self._quiet_s = limit, quiet_s
        self._is_busy_elsewhere, self._on_change = is_busy_elsewhere, on_change
        self._waiting: list[WaitingReplay] = []
        self._worker: asyncio.Task[None] | None = None
        self._running: asyncio.Task[None] | None = None
        self._quiet_since = 0.0
        self._turns = deque[QueuedTurn](maxlen=_TURNS_KEPT)
        self._newest: WaitingReplay | None = None
        """What puts the newest turn back into the cache."""
        self.live = 0

    @property
    def pending(self) -> int:
        return len(self._waiting)

    @property
    def is_busy(self) -> bool:
        return self.live > 0 or self._running is not None

    def request_began(self) -> None:
        """A live request never waits for a replay: that is broken off, and starts again later."""
        self.live += 1
        if self._running:
            self._running.cancel()
        self._on_change()

    def request_ended(self) -> None:
        self.live -= 1
        self._quiet_since = time.monotonic()
        self._on_change()

    def turn_began(self, history: tuple[int, ...]) -> QueuedTurn:
        self._turns.append(turn := QueuedTurn(self._turns[-1].number + 1 if self._turns else 0, history))
        self._waiting = [one for one in self._waiting if not one.is_outdated_by(turn)]
        self._newest = None
        return turn

    def turn_ended(self, turn: QueuedTurn, cache_again: Job) -> None:
        if turn == self._turns[-1]:
            self._newest = WaitingReplay(2, 0, cache_again, turn)

    def add(self, replay: WaitingReplay) -> None:
        """Queues a replay. If too many wait, the oldest of the least urgent is dropped."""
        if any(map(replay.is_outdated_by, self._turns)):
            return
        self._waiting.append(replay)
        while len(self._waiting) > self._limit or sum(one.size for one in self._waiting) > _MOST_BYTES:
            self._waiting.remove(max(self._waiting, key=lambda one: one.urgency))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        self._on_change()

    async def _until_quiet(self) -> None:
        while True:
            if self.live or self._is_busy_elsewhere():
                self._quiet_since = time.monotonic()
            elif time.monotonic() - self._quiet_since >= self._quiet_s:
                return
            await asyncio.sleep(_POLL_S * (1 + random.random()))  # so that two relays do not keep meeting

    async def _try(self, replay: WaitingReplay) -> bool:
        """Whether the replay got to its end."""
        task = self._running = asyncio.create_task(replay.run())
        self._on_change()
        try:
            while not task.done():
                if self._is_busy_elsewhere():
                    task.cancel()
                await asyncio.wait([task], timeout=_POLL_S)
        finally:
            task.cancel()
            self._running = None
        return not task.cancelled()

    async def _work(self) -> None:
        while self._waiting:
            await self._until_quiet()
            # Failures go first. The others go in their order, so that the last is the newest.
            if replay := min(self._waiting, key=lambda one: one.urgency > 0, default=None):
                replay.tries += 1
                if (await self._try(replay) or replay.tries >= _MOST_TRIES) and replay in self._waiting:
                    self._waiting.remove(replay)
                newest = self._newest
                if (
                    newest
                    and self._quiet_s
                    and not (self._waiting or self.live)
                    and newest.turn != replay.turn
                ):
                    self._waiting.append(newest)
            self._on_change()

    def hurry(self) -> None:
        """No more live requests are coming."""
        self._quiet_s = 0

    async def close(self) -> None:
        """Drops what is waiting. Those exchanges are already recorded as not checked."""
        self._waiting.clear()
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
