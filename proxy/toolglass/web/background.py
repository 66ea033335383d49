"""Lets a page answer at once, however long its numbers take. They are worked out in a thread meanwhile."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_WAIT_S = 0.8
_FRESH_S = 10
_AT_ONCE = 4
_KEPT = 16


@dataclass(slots=True)
class _Work:
    future: Future[Any]
    ended: float = float("inf")

    def do(self, work: Callable[[], Any]) -> None:
        try:
            self.future.set_result(work())
        except Exception as error:
            self.future.set_exception(error)
        self.ended = time.monotonic()


class BackgroundWork:
    def __init__(self, wait_s: float = _WAIT_S) -> None:
        self._wait_s, self._lock = wait_s, threading.Lock()
        self._started: dict[Hashable, _Work] = {}
        self._earlier: dict[Hashable, Any] = {}

    def _start(self, key: Hashable, work: Callable[[], Any]) -> _Work | None:
        with self._lock:
            now = time.monotonic()
            self._started = {name: one for name, one in self._started.items() if one.ended + _FRESH_S > now}
            if (
                key not in self._started
                and sum(not one.future.done() for one in self._started.values()) < _AT_ONCE
            ):
                self._started[key] = started = _Work(Future())
                threading.Thread(target=started.do, args=[work], daemon=True).start()
            return self._started.get(key)

    def get(self, key: Hashable, work: Callable[[], T]) -> tuple[T | None, bool]:
        """The result and False; or an earlier result, if there is one, and True: ask again."""
        started = self._start(key, work)
        if started is None or not wait([started.future], self._wait_s).done:
            return self._earlier.get(key), True
        with self._lock:
            self._started.pop(key, None)
            self._earlier.pop(key, None)
            result: T = self._earlier.setdefault(key, started.future.result())
            if len(self._earlier) > _KEPT:
                del self._earlier[next(iter(self._earlier))]
        return result, False
