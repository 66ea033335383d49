"""Ends the wait for a PostgreSQL that has stopped answering without closing its connections.

A time limit would also end long, healthy work. So a wait is ended only if a new connection gets no answer,
or shows that the server is not at work on what a connection waits for.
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
_WAITS_FOR_AN_ANSWER = 1  # libpq's PQTRANS_ACTIVE
_IDLE_SESSIONS = """
    SELECT pid, state_change FROM pg_stat_activity
    WHERE usename = current_user AND (state LIKE 'idle%' OR wait_event IN ('ClientRead', 'ClientWrite'))
"""


class Watchdog:
    def __init__(self, engine: Engine) -> None:
        self._connections: WeakSet[Any] = WeakSet()
        self._suspects: set[tuple[int, object]] = set()
        self._strikes = 0
        self._began: dict[object, float] = {}
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._arguments, self._options = engine.dialect.create_connect_args(engine.url)
        self._driver = engine.dialect.loaded_dbapi
        event.listen(engine, "do_connect", self._connect)
        self._thread.start()

    def _connect(self, dialect: Dialect, _record: object, arguments: Any, options: Any) -> Any:
        self._connections.add(connection := dialect.connect(*arguments, **options))
        return connection

    def _cut(self, connection: Any) -> None:
        with suppress(OSError, self._driver.Error), socket.socket(fileno=os.dup(connection.fileno())) as own:
            own.shutdown(socket.SHUT_RDWR)

    def _waiting(self) -> dict[int, Any]:
        """The connections that have sent a statement, by their sessions."""
        found = {}
        for connection in self._connections.copy():
            with suppress(self._driver.Error):
                if connection.pgconn.transaction_status == _WAITS_FOR_AN_ANSWER:
                    found[connection.pgconn.backend_pid] = connection
        return found

    def _end_stuck_waits(self, fresh: Any) -> None:
        """One is stuck if it waits, look after look, while its session does nothing."""
        waiting = self._waiting()
        suspects = {row for row in fresh.execute(_IDLE_SESSIONS).fetchall() if row[0] in waiting}
        self._strikes = self._strikes + 1 if suspects & self._suspects else 0
        self._suspects = suspects & self._suspects or suspects
        for session, _ in self._suspects if self._strikes >= _TRIES else ():
            self._cut(waiting[session])
            fresh.execute("SELECT pg_terminate_backend(%s)", [session])  # it may hold the writers' lock

    def _ask(self, answered: threading.Event) -> None:
        try:
            with self._driver.connect(*self._arguments, **self._options, autocommit=True) as connection:
                self._connections.add(connection)
                self._end_stuck_waits(connection)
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
                    self._cut(connection)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._began[key := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._began[key]

    def close(self) -> None:
        self._closed.set()
