"""Runs the product: `serve` as a real process, and the other commands in this one."""

import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import httpx

from tests.support import wire
from toolglass.api.connect import migrated
from toolglass.cli.main import main
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline


@dataclass
class Ran:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def fails_with(self, *words):
        """One line that names the cause, and exit status 2."""
        return self.status == 2 and self.err.count("\n") == 1 and all(word in self.err for word in words)


def cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    argv = ["toolglass", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exited:
            out.flush()
            return Ran(exited.code, out.buffer.getvalue(), err.getvalue())


def cli_process(*arguments):
    command = [sys.executable, "-m", "toolglass", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=120)
    return Ran(done.returncode, done.stdout, done.stderr.decode())


def sql(db, query):
    return cli("sql", "--db", db, "--format", "json", query).json()


def report(db, *options):
    return cli("report", "--db", db, "--format", "json", *options).json()


def record(db, *batches, **policy):
    """Store exchanges as the recorder does, each list in a transaction of its own."""
    with migrated(Settings(db=str(db))) as database:
        for batch in batches:
            pipeline.record(database, batch, RecordPolicy(**policy))


def rows_for(exchange, **policy):
    return next(pipeline.prepared([exchange], RecordPolicy(**policy)))


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


class Serve:
    def __init__(self, db, folder, *options, config="version_lookup = false\n"):
        self.db, self._log = db, Path(folder) / f"serve-{time.monotonic_ns()}.log"
        (Path(folder) / "serve.toml").write_text(config)
        if "://" not in str(db) and not Path(db).exists():
            record(db)  # which spares its recorder the import of Alembic
        self.spool = Path(folder) / "spool" if "://" in str(db) else Path(f"{db}.spool")
        command = [sys.executable, "-m", "toolglass", "serve", "--db", db, "--port", 0, "--admin-port", 0]
        command += ["--config", Path(folder) / "serve.toml", "--spool-dir", self.spool, *options]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, process_group=0)
        eventually(lambda: "/healthz" in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        self.url = re.search(r"base_url = (\S+)/v1", self.output)[1]
        self.admin = re.search(r"(\S+)/healthz", self.output)[1]
        self.client = httpx.Client(base_url=self.url, timeout=30, trust_env=False)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def recorder_pid(self):
        found = subprocess.run(
            ["pgrep", "-P", str(self.process.pid), "-f", "service.recorder"], capture_output=True
        ).stdout.split()
        return int(found[0]) if found else None

    def chat(self, body=None, prefix="", **options):
        return self.client.post(prefix + wire.CHAT, content=wire.as_bytes(body or wire.request()), **options)

    def connect(self):
        return socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2])), timeout=20)

    def health(self, path="/healthz"):
        return self.client.get(self.admin + path).status_code

    def rows(self, where, at_least=1):
        query = f"SELECT * FROM v_exchanges WHERE {where} ORDER BY started_at"
        return eventually(lambda: len(rows := sql(self.db, query)) >= at_least and rows)

    def row(self, response):
        return self.rows(f"id = '{response.headers['x-toolglass-id']}'")[0]

    def stop(self, with_signal=signal.SIGTERM):
        self.process.send_signal(with_signal)
        return self.process.wait(60)

    def kill(self):
        """The relay and the recorder, at once."""
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        if self.process.poll() is None:
            self.kill()
