"""Starts the mock upstream and the proxies under test, on loopback, and measures their CPU."""

import asyncio
import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import load

HERE = Path(__file__).parent


@dataclass
class Proxy:
    name: str
    port: int
    pid: int
    db: Path | None = None
    headers: bytes = b""
    admin: str = ""

    def stored(self):
        with closing(sqlite3.connect(f"{self.db.as_uri()}?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT coalesce(max(arrival), 0) FROM exchanges").fetchone()[0]

    async def measure(self, workload, clients, seconds, **options):
        """One round. Its CPU covers the whole process tree, until every exchange is in the database."""
        pids, rows_before = load.tree(self.pid), self.stored() if self.db else 0
        before = load.cpu(pids)[0]
        result = await load.run(self.port, workload, clients, seconds, self.pid, self.headers, **options)
        for _ in range(600 if self.db else 0):
            result["recorded"] = self.stored() - rows_before
            if result["recorded"] >= result["ok"]:
                break
            await asyncio.sleep(0.1)
        result["cpu_ms"] = 1e3 * (load.cpu(pids)[0] - before) / max(1, result["ok"])
        return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port):
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def mock_upstream():
    port = free_port()
    with running([sys.executable, HERE / "mock_upstream.py", port], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def toolglass(upstream, scratch, db=None):
    port, admin, db = free_port(), free_port(), db or Path(scratch) / "bench.db"
    command = [sys.executable, "-m", "toolglass", "serve", "--upstream", upstream, "--db", db]
    with running([*command, "--port", port, "--admin-port", admin], port) as process:
        asyncio.run(load.once(port, load.wire(port, load.REQUESTS["s"])))
        yield Proxy("toolglass", port, process.pid, db, admin=f"http://127.0.0.1:{admin}")


@contextmanager
def mitmdump(upstream, scratch):
    port = free_port()
    command = [os.environ.get("MITMDUMP", "mitmdump"), "-q", "--mode", f"reverse:{upstream}"]
    command += ["--listen-host", "127.0.0.1", "-p", port, "-w", Path(scratch) / "flows"]
    for option in ("stream_large_bodies=1", "store_streamed_bodies=true", f"confdir={scratch}/mitm"):
        command += ["--set", option]
    with running(command, port) as process:
        yield Proxy("mitmdump", port, process.pid)
