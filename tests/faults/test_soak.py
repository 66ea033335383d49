"""The witness and `auto` under every kind of failure at once. Only with `--soak`."""

import http.client
import itertools
import os
import random
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import pytest

from tests.support import wire
from tests.support.running import Serve, eventually, report, sql
from tests.support.stack import Stack, tagged
from tests.support.upstream import Upstream, unused_port

EXCHANGES = 10_000
PREFIXES = ("", "/witness/on", "/channel/auto")
FAULTS = ("recorder", "worker", "dashboard", "relay", "everything", "database", "upstream")


class World:
    """A stack and a `serve` that keep their ports through restarts, and clients that never stop."""

    def __init__(self, db, folder, postgres):
        self.db, self._folder, self._postgres = db, folder, postgres
        self._port, self._upstream_port = unused_port(), unused_port()
        self._stack = Stack("llama.cpp", "no_parser", model=lambda _: tagged("ping", host="db1"))
        self._numbers, self.stop = itertools.count(), threading.Event()
        self.sent, self.reached_the_stack, self.finished = set(), set(), {}
        self._start_upstream()
        self._start_serve()

    def _start_upstream(self):
        self.upstream = upstream = Upstream(port=self._upstream_port)

        def script(peer, seen):
            upstream.requests.clear()
            if self.upstream is not upstream:  # a connection from before the restart
                peer.hang_up(reset=True)
            if seen.target == wire.CHAT:
                self.reached_the_stack.add(int(seen.json()["user"]))
            self._stack(peer, seen)

        upstream.script = script

    def _start_serve(self):
        options = "--upstream", self.upstream.url, "--port", self._port, "--workers", 2
        self.serve = Serve(self.db, self._folder, *options)

    def client(self):
        while not self.stop.is_set():
            number = next(self._numbers)
            body = wire.request(wire.user(f"Ping host {number}."), stream=bool(number % 2), user=str(number))
            with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
                try:
                    connection.connect()
                    self.sent.add(number)
                    connection.request(
                        "POST", f"/case/{number}{PREFIXES[number % 3]}{wire.CHAT}", wire.as_bytes(body)
                    )
                    reply = connection.getresponse()
                    self.finished[number] = reply.status, reply.read()
                except (OSError, http.client.HTTPException):
                    time.sleep(0.05)

    def _kill_child(self, name):
        found = subprocess.run(
            ["pgrep", "-P", str(self.serve.process.pid), "-f", f"service.{name}"], capture_output=True
        )
        for pid in found.stdout.split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def _take_the_database_away(self, seconds):
        if "://" in str(self.db):
            self._postgres.stop()
            time.sleep(seconds)
            self._postgres.start()
        else:
            with closing(sqlite3.connect(self.db, timeout=30)) as other:
                other.execute("BEGIN EXCLUSIVE")
                time.sleep(5 + seconds)

    def suffer(self, fault, seconds):
        if fault == "database":
            self._take_the_database_away(seconds)
        elif fault == "upstream":
            old, self.upstream = self.upstream, None
            old.__exit__()
            time.sleep(seconds / 5)
            self._start_upstream()
        elif fault in ("relay", "everything"):
            self.serve.kill() if fault == "everything" else self.serve.process.kill()
            self.serve.client.close()
            self.serve.process.wait()
            eventually(self._port_is_free)
            self._start_serve()
        else:
            if fault == "dashboard":
                self.serve.health("/api/status")
            self._kill_child(fault)

    def _port_is_free(self):
        with suppress(OSError), socket.create_server(("127.0.0.1", self._port)):
            return True
        return False


def test_every_exchange_is_stored_once_or_is_in_a_gap(db, postgres, tmp_path, soak, monkeypatch):
    if not soak:
        pytest.skip("only with --soak")
    world, rng = World(db, tmp_path, postgres), random.Random(0)
    clients = [threading.Thread(target=world.client) for _ in range(4)]
    try:
        for client in clients:
            client.start()
        faults = rng.sample(FAULTS * 2, 2 * len(FAULTS))
        for number, fault in enumerate([*faults, None], 1):
            goal = EXCHANGES * number // (len(faults) + 1)
            eventually(
                lambda goal=goal: sum(status == 200 for status, _ in list(world.finished.values())) >= goal,
                300,
            )
            if fault:
                world.suffer(fault, rng.uniform(0.5, 2))
    finally:
        world.stop.set()
        for client in clients:
            client.join()
        with world.serve, world.upstream:
            assert world.serve.stop() == 0

    monkeypatch.setenv("TOOLGLASS_SPOOL_DIR", str(world.serve.spool))
    rows = sql(db, "SELECT case_id, via, outcome, basis FROM v_exchanges")
    stored, lost = {int(row["case_id"]) for row in rows}, sum(gap["lost"] for gap in report(db)["gaps"])
    print(
        f"{len(world.sent):,} sent, {len(world.finished):,} answered, {len(stored):,} stored, {lost} in gaps"
    )
    assert [
        key for key, times in Counter((row["case_id"], row["via"]) for row in rows).items() if times > 1
    ] == []
    assert len((world.finished.keys() | world.reached_the_stack) - stored) <= lost
    assert stored <= world.sent
    on_auto = [body for number, (status, body) in world.finished.items() if number % 3 == 2 and status == 200]
    assert all(b'"tool_calls"' in body or b'"error"' in body for body in on_auto)
    assert sum(row["basis"] == "witness" for row in rows) > EXCHANGES / 5
    assert list(world.serve.spool.glob("*.log")) == []
