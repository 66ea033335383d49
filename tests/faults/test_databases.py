"""A database that is taken away, stops answering, cannot hold all text, or is shared."""

import re
import signal
import subprocess
import sys

import pytest

from tests.support import wire
from tests.support.running import Serve, cli, cli_process, eventually, record, sql
from tests.support.suites import write_lines

RUNS = "SELECT run FROM v_exchanges"


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_file_that_is_taken_away_is_said_and_later_traffic_is_kept(sqlite_db, tmp_path, upstream, is_moved):
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        serve.row(serve.chat(prefix="/run/before"))
        assert serve.health("/api/status") == 200  # the dashboard has the old file open too
        sqlite_db.rename("moved.db") if is_moved else sqlite_db.unlink()
        serve.chat(prefix="/run/after")
        eventually(lambda: "was deleted, moved or replaced" in serve.output)
        eventually(lambda: '"after"' in serve.client.get(f"{serve.admin}/api/exchanges").text)
        assert (serve.health(), serve.stop()) == (200, 0)
    assert sql(sqlite_db, RUNS) == [{"run": "after"}]
    assert not is_moved or sql("moved.db", RUNS)[0] == {"run": "before"}


def test_a_postgresql_that_stops_answering_is_said_and_does_not_hold_up_a_stop(
    postgres, tmp_path, upstream, monkeypatch
):
    db = postgres.new_database()
    with Serve(db, tmp_path, "--upstream", upstream.url) as serve, postgres.frozen():
        assert serve.chat(prefix="/run/meanwhile").status_code == 200
        eventually(lambda: "is not available" in serve.output, 40)
        assert serve.health() == 503
        serve.process.send_signal(signal.SIGTERM)
        eventually(lambda: serve.process.poll() is not None or serve.process.send_signal(signal.SIGTERM), 20)
    monkeypatch.setenv("TOOLGLASS_SPOOL_DIR", str(serve.spool))
    assert sql(db, RUNS) == [{"run": "meanwhile"}]


def test_a_latin1_database_is_refused_at_the_start(postgres, tmp_path):
    db = postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    served = cli_process(
        "serve", "--db", db, "--upstream", "http://127.0.0.1:9", "--port", 0, "--admin-port", 0
    )
    assert served.fails_with("encoding LATIN1", "UTF8")
    lines = write_lines(tmp_path / "one.jsonl", [wire.RECORDS["ollama-gate"]])
    assert cli("import", lines, "--db", db).fails_with("encoding LATIN1")


def test_two_serve_on_one_file_each_count_their_own_traffic(sqlite_db, tmp_path, upstream):
    def counted(serve):
        text = serve.client.get(f"{serve.admin}/metrics").text
        return sum(map(float, re.findall(r"(?m)^toolglass_exchanges_total\S* (\S+)", text)))

    options = sqlite_db, tmp_path, "--upstream", upstream.url
    with Serve(*options) as one, Serve(*options) as other:
        for serve in (one, other, other, one, other):
            serve.chat()
        one.rows("1 = 1", 5)
        eventually(lambda: not list(one.spool.glob("*.log")) and counted(one) >= 2 and counted(other) >= 3)
        assert (counted(one), counted(other)) == (2, 3)


@pytest.mark.parametrize(
    "command", [["export"], ["export", "--format", "csv"], ["report", "--format", "json"]]
)
def test_output_to_a_full_disk_is_one_line(sqlite_db, command):
    record(sqlite_db, [wire.exchange()])
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        words = [sys.executable, "-m", "toolglass", *command, "--db", sqlite_db]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "toolglass: cannot write the output: No space left on device\n",
    )
