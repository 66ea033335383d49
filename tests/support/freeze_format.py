"""Writes the fixtures of a release's format: python -m tests.support.freeze_format tests/data/formats/N

They are written once, when the format is released, and never again.
"""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.service.test_incidents import imported, traffic
from tests.support import wire
from tests.support.models import calling, gated, serving, solver
from tests.support.postgres import Postgres, find_programs
from tests.support.running import Serve, cli, eventually, sql
from tests.support.stack import Stack, tagged
from tests.support.suites import case, write_lines
from tests.support.upstream import Upstream

MODELS = {"m": lambda _: calling("ping", host="db1"), "old": gated, "solver": solver}
MODELS["texter"] = lambda _: wire.assistant('<tool_call>{"name": "uptime", "arguments": {}}</tool_call>')


def contents(db, views):
    """All that a user can read."""
    found = {view: sql(db, f"SELECT * FROM {view}") for view in views}
    found["export"] = [json.loads(line) for line in cli("export", "--db", db).raw.splitlines()]
    return found


def _relay_and_kill(db, upstream):
    """Leaves a spool with whole, streamed and rewritten exchanges, one that was cut off, and a gap."""
    with Serve(
        db, Path.cwd(), "--upstream", upstream.url, config="version_lookup = false\nmax_spool_mb = 0.012"
    ) as serve:
        os.kill(serve.recorder_pid, signal.SIGSTOP)
        with serve.connect() as waiting:
            waiting.sendall(b"PUT /upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\npart")
            serve.chat(wire.request(wire.user("Is db1 up? \U0001f600")), "/run/r/episode/e")
            serve.chat(wire.request(stream=True, tool_choice="none"))
            serve.chat(wire.request(model="texter", stream=True), "/channel/text")
            for _ in range(6):
                serve.chat(wire.request(model="old"), "/run/r")
            serve.kill()
    return serve.spool


def _witness_and_kill(db, upstream):
    """Leaves a spool with a named client's session: raw output, a replay, a tool's result and a repair."""
    upstream.script = stack = Stack("llama.cpp", model=lambda _: tagged("ping", host="db1"), context=4096)
    config = 'witness = true\nreplica_header = "content-type"\n[client_keys]\nlaptop = "not-a-secret"'
    headers = {"user-agent": "opencode/1.0", "x-session-id": "s1", "x-toolglass-key": "not-a-secret"}
    with Serve(db, Path.cwd(), "--upstream", upstream.url, config=config) as serve:
        os.kill(serve.recorder_pid, signal.SIGSTOP)
        asked = wire.user("Is db1 up now?")
        called = serve.chat(wire.request(asked), headers=headers).json()["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": called["tool_calls"][0]["id"], "content": "up"}
        serve.chat(wire.request(asked, called, result, stream=True), headers=headers)
        eventually(lambda: serve.client.get(f"{serve.admin}/api/status").json()["pending"] == 0)
        stack.faults.add("no_jinja")
        for words in ("And again?", "Once more?"):
            serve.chat(wire.request(wire.user(words)), "/channel/auto", headers=headers)
        serve.kill()
    return serve.spool


def _fill(db, upstream):
    suite = write_lines(Path("suite.jsonl"), [case("c", "Is db1 up?", "db1")])
    where = ["--upstream", upstream.url, "--db", db]
    imported(db, Path("deployment.jsonl"), [*traffic(0, 300), *traffic(300, 360, is_broken=True)])
    for command in (
        ["run", suite, "--model", "m", "--run", "scored", *where],
        ["run", "chain", "--tasks", 1, "--model", "solver", "--run", "tasks", *where],
        ["replay", "scored", "--model", "texter", *where],
        ["explain", "last", *where],
        ["report", "--save", "--db", db],
    ):
        assert (ran := cli(*command)).status == 0, ran.err


def main(target):
    target.mkdir(parents=True)
    postgres = Postgres(programs := find_programs())
    try:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch), Upstream() as upstream:
            db, url = Path("frozen.db").absolute(), postgres.new_database()
            shutil.copytree(_witness_and_kill(db, upstream), target / "spool")
            assert cli("report", "--db", db).status == 0  # which stores that spool
            upstream.script = serving(MODELS)
            shutil.copytree(_relay_and_kill(db, upstream), target / "spool", dirs_exist_ok=True)
            views = [row["name"] for row in sql(db, "SELECT name FROM sqlite_master WHERE type = 'view'")]
            expected = {"spool": contents(db, ["v_gaps"])}
            _fill(db, upstream)
            assert cli("db", "copy", url, "--db", db).status == 0
            assert cli("db", "prune", "--shrink", "--bodies", "999d", "--db", db).status == 0
            expected |= {"sqlite": contents(db, views), "postgresql": contents(url, views)}
            dump = subprocess.check_output([programs / "pg_dump", "--inserts", "--no-owner", url]).splitlines(
                keepends=True
            )
            for name, data in {
                "store.sqlite": db.read_bytes(),
                "store.sql": b"".join(line for line in dump if not line.startswith(b"\\")),
                "expected.json": json.dumps(expected).encode(),
            }.items():
                (target / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))
    finally:
        postgres.remove()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
