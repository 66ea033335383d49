"""Ends the wait for a PostgreSQL that has stopped answering without closing its connections.

A time limit would also end long, healthy work. So a wait is ended only if a new connection gets no answer.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from sqlalchemy import Dialect, Engine, event

PATIENCE_S = 4.0
_TRIES = 2


class Watchdog:
    def __init__(self, engine: Engine) -> None:
        self._connections: WeakSet[Any] = WeakSet()
        self._began: dict[object, float] = {}
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._arguments, self._options = engine.dialect.create_connect_args(engine.url)
        self._driver = engine.dialect.loaded_dbapi
        event.listen(engine, "do_connect", self._connect)
        self._thread.start()

    def _connect(self, dialect: Dialect, _record: object, arguments: Any, options: Any) -> Any:
        self._connections.add(connection := dialect.connect(*arguments, **options))
        return connection

    def _ask(self, answered: threading.Event) -> None:
        try:
            with self._driver.connect(*self._arguments, **self._options, autocommit=True) as connection:
                self._connections.add(connection)
                connection.execute("SELECT 1")
        except self._driver.errors.ConnectionTimeout:
            return
        except self._driver.Error:
            pass  # a refusal is an answer
        answered.set()

    def _answers(self) -> bool:
        answered = threading.Event()
        threading.Thread(target=self._ask, args=[answered], daemon=True).start()
        return answered.wait(PATIENCE_S)

    def _is_overdue(self) -> bool:
        return any(time.monotonic() - began > PATIENCE_S for began in self._began.copy().values())

    def _watch(self) -> None:
        while not self._closed.wait(PATIENCE_S / 2):
            if all(self._is_overdue() and not self._answers() for _ in range(_TRIES)):
                for connection in self._connections.copy():
                    with (
                        suppress(OSError, self._driver.Error),
                        socket.socket(fileno=os.dup(connection.fileno())) as own,
                    ):
                        own.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._began[key := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._began[key]

    def close(self) -> None:
        self._closed.set()
