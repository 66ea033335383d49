"""Writes a release's half-finished run and replay: python -m tests.support.freeze_unfinished TARGET CHECKOUT

CHECKOUT is a checkout of that release, whose own code writes them. They are written once, and never again.
"""

import gzip
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from tests.support import wire
from tests.support.models import calling, serving, solver
from tests.support.suites import case, write_lines
from tests.support.upstream import Upstream

PORT = 18641
"""A run is resumed only at the same address."""
CONFIG = f"""
upstream = "http://127.0.0.1:{PORT}"
version_lookup = false

[channels.tuned]
base = "hint"
hint_template = "Outils : {{tools}} – l'appel"
set = {{ top_p = 0.5, stop = ["é"], think = false }}
remove = ["seed"]
"""
MODELS = {
    "m": lambda _: calling("ping", host="db1"),
    "m\u00e9": lambda _: wire.assistant("No."),
    "solver": solver,
}
ONE_AT_A_TIME = ["--concurrency", "1"]
WHOLE = ["run", "suite.jsonl", "--model", "m", "--run", "whole"]
REPLAY = ["replay", "whole", "--model", "m\u00e9", "--name", "again", *ONE_AT_A_TIME]
TASKS = ["run", "chain", "--tasks", "2", "--model", "solver", "--run", "tasks", *ONE_AT_A_TIME]
RUN = ["run", "suite.jsonl", "--model", "m", "--channel", "native", "--channel", "tuned", "--run", "half"]
RUN += ["--seed", "7", "--temperature", "0.5", *ONE_AT_A_TIME]
FIRST_TURN = wire.request(wire.user("Is db1 up, and for how long?"))


def write_inputs():
    Path("toolglass.toml").write_text(CONFIG, encoding="utf-8")
    write_lines(Path("suite.jsonl"), [case(f"c{n}", f"Is db{n} up?", "db1") for n in range(4)])


def main(target, checkout):
    environment = os.environ | {"PYTHONPATH": f"{checkout}/proxy:{checkout}/adapters"}

    def toolglass(arguments, stop_at=None, with_signal=signal.SIGINT):
        """The signal comes while the stack has request number `stop_at`."""

        def script(peer, seen):
            if len(upstream.requests) == stop_at:
                process.send_signal(with_signal)
                peer.wait_for_hang_up() if with_signal == signal.SIGKILL else process.stderr.readline()
            serving(MODELS)(peer, seen)

        upstream.reset()
        upstream.script = script
        command = [sys.executable, "-m", "toolglass", *arguments]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
            process.stderr.readline()  # the count of requests
            return process.wait()

    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), Upstream(port=PORT) as upstream:
        write_inputs()
        reply = wire.completion(calling("ping", host="db1"))
        first = {"path": wire.CHAT, "request": FIRST_TURN, "status": 200, "response_body": reply}
        write_lines(Path("first.jsonl"), [first | {"run": "agent"}])
        assert toolglass(["import", "first.jsonl"]) == toolglass(WHOLE) == 0
        assert toolglass(REPLAY, stop_at=2) == toolglass(TASKS, stop_at=4) == 130
        assert toolglass(RUN, stop_at=7, with_signal=signal.SIGKILL) == -signal.SIGKILL
        with closing(sqlite3.connect("toolglass.db")) as database:
            database.execute("VACUUM INTO 'copy.db'")
        (target / "store.sqlite.gz").write_bytes(gzip.compress(Path("copy.db").read_bytes(), mtime=0))
        shutil.copytree("toolglass.db.spool", target / "spool")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
