"""Numbered requests, whole and streamed in turn, with an account of what each client and the stack saw."""

import http.client
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from tests.support import wire
from tests.support.running import eventually, sql

SAID = wire.assistant("On it.", wire.call())
REPLIES = {False: wire.as_bytes(wire.completion(SAID)), True: wire.as_bytes(wire.stream(SAID))}
_MOST = 1_000_000


def connection_to(serve):
    return closing(http.client.HTTPConnection(urlsplit(serve.url).netloc, timeout=60))


def ask(connection, number, run="load", **fields):
    body = wire.request(
        wire.user(f"Ping host {number}."), stream=bool(number % 2), user=str(number), **fields
    )
    connection.request("POST", f"/run/{run}/case/{number}{wire.CHAT}", wire.as_bytes(body))


def stored_outcomes(db, run="load"):
    """By the requests' numbers. None may be there twice."""
    rows = sql(db, f"SELECT case_id, outcome FROM v_exchanges WHERE run = '{run}'")
    assert [case for case, times in Counter(row["case_id"] for row in rows).items() if times > 1] == []
    return {int(row["case_id"]): row["outcome"] for row in rows}


class Traffic:
    def __init__(self, upstream):
        self._numbers = itertools.count()
        self.finished, self.failed, self.reached_the_stack = set(), set(), set()
        self.held = set()
        """The requests that the stack leaves in mid-reply."""
        upstream.script = self._answer

    def _answer(self, peer, seen):
        peer.server.requests.clear()
        number = int(seen.json()["user"])
        if number in self.held and number % 2:
            peer.start_stream()
            peer.chunk(wire.stream(SAID)[0])
        self.reached_the_stack.add(number)
        peer.wait_for_hang_up() if number in self.held else peer.say(seen, SAID)

    def _client(self, serve, stop):
        with connection_to(serve) as connection:
            while not stop.is_set() and (number := next(self._numbers)) < _MOST:
                try:
                    ask(connection, number)
                    reply, expected = connection.getresponse(), REPLIES[bool(number % 2)]
                    intact = reply.read(len(expected)) == expected  # as a client that stops at [DONE]
                    (self.finished if intact else self.failed).add(number)
                    reply.read()
                except (OSError, http.client.HTTPException):
                    self.failed.add(number)
                    return

    @contextmanager
    def flowing(self, serve, clients=4):
        stop = threading.Event()
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(self._client, serve, stop) for _ in range(clients)]
            try:
                yield
            finally:
                stop.set()
        for client in running:
            client.result()

    @contextmanager
    def in_flight(self, serve):
        """One of each kind, which the stack has begun and will not finish."""
        base = _MOST + len(self.held)
        with connection_to(serve) as whole, connection_to(serve) as streamed:
            for number, connection in enumerate((whole, streamed), base):
                self.held.add(number)
                ask(connection, number)
            eventually(lambda: self.held <= self.reached_the_stack)
            yield

    def wait_for(self, more):
        wanted = len(self.finished) + more
        eventually(lambda: len(self.finished) >= wanted, 120)
