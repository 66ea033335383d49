"""No room to record: traffic goes on, and the loss is counted, logged and reported."""

import os
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support import wire
from tests.support.running import Serve, cli, eventually, report, sql
from tests.support.traffic import Traffic, stored_outcomes
from toolglass.spool.reader import BEHIND

NOTICE = '<p class="notice">The record has gaps in run load'


def lost(serve):
    return float(
        re.search(
            r"^toolglass_records_lost_total (\S+)", serve.client.get(serve.admin + "/metrics").text, re.M
        )[1]
    )


def said_to_be_behind(serve):
    for path in serve.spool.glob("*.log"):
        with suppress(FileNotFoundError):
            os.utime(path, (time.time() - 60,) * 2)
    page, status, found = (
        serve.client.get(serve.admin + path) for path in ("/", "/api/status", "/api/report")
    )
    return [BEHIND in page.text, status.json()["behind"], BEHIND in found.json()["notes"]]


def accounts_for(traffic, db, cause):
    stored, [gap] = stored_outcomes(db), report(db, "--run", "load")["gaps"]
    assert (traffic.failed, set(stored.values())) == (set(), {"valid_call"})
    assert (gap["run"], gap["lost"]) == ("load", len(traffic.finished - stored.keys()))
    assert cause in gap["cause"]


def test_a_spool_at_its_cap(db, tmp_path, upstream):
    traffic, config = Traffic(upstream), "version_lookup = false\nmax_spool_mb = 0.1\n"
    with Serve(db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        os.kill(recorder := serve.recorder_pid, signal.SIGSTOP)
        with traffic.flowing(serve):
            traffic.wait_for(300)
        assert sum(path.stat().st_size for path in serve.spool.glob("*.log")) < 0.12 * 2**20
        assert lost(serve) > 200
        eventually(lambda: said_to_be_behind(serve) == [True] * 3)
        os.kill(recorder, signal.SIGCONT)
        eventually(
            lambda: "toolglass_spool_backlog_bytes 0.0" in serve.client.get(serve.admin + "/metrics").text
        )
        assert said_to_be_behind(serve) == [False] * 3
        upstream.reset()
        assert serve.row(serve.chat(prefix="/run/later"))["outcome"] == "valid_call"
        for page in ("/", "/scores"):
            eventually(lambda page=page: NOTICE in serve.client.get(serve.admin + page).text)
        assert serve.stop() == 0
        assert "relayed but not recorded (the spool is at `max_spool_mb`)" in serve.output
    accounts_for(traffic, db, "max_spool_mb")
    for command in (["report"], ["check", "--min", "fidelity=0"], ["compare", "load", "later"]):
        assert "The record has gaps in run load" in " ".join(cli(*command, "--db", db).out.split())
        assert "The record has gaps in run load" in cli(*command, "--db", db, "--format", "csv").err
    assert "The record has gaps in run load" in cli("export", "--db", db).err
    assert cli("check", "--min", "fidelity=0", "--model", "other", "--db", db).fails_with("has gaps")
    assert cli("report", "--format", "html", "--db", db).out.count(NOTICE) == 1
    assert report(db, "--run", "later")["gaps"] == report(db, "--since", "0s")["gaps"] == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_could_not_be_spooled_is_a_gap_and_not_cut_off(sqlite_db, tmp_path, upstream, stream):
    upstream.script = lambda peer, seen: peer.say(seen, wire.assistant("word " * 4000))
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (10_000, 10_000))
        assert serve.chat(wire.request(stream=stream)).text.count("word") == 4000
        serve.kill()
    assert sql(sqlite_db, "SELECT id FROM v_exchanges") == []
    assert sql(sqlite_db, "SELECT run, lost FROM v_gaps") == [{"run": None, "lost": 1}]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as filler, suppress(OSError):
        for _ in range(20_000):
            filler.write(bytes(4096))


def test_a_disk_that_is_full_under_spool_and_database(small_disk, tmp_path, upstream):
    db, traffic = small_disk / "test.db", Traffic(upstream)
    with Serve(db, tmp_path, "--upstream", upstream.url) as serve:
        with traffic.flowing(serve):
            traffic.wait_for(50)
            eventually(lambda: fill(small_disk) or (lost(serve) > 50 and serve.health() == 503))
        assert serve.stop() == 0
        assert "Traceback" not in serve.output
    fill(small_disk)
    with Serve(db, tmp_path, "--upstream", upstream.url) as serve:  # it even starts there
        assert serve.client.post(wire.CHAT, json=wire.request(user="0")).status_code == 200
        (small_disk / "filler").unlink()
        eventually(lambda: serve.health() == 200)
        assert serve.stop() == 0
    accounts_for(traffic, db, "No space left")
    assert sql(db, "SELECT lost FROM v_gaps WHERE run IS NULL") == [{"lost": 1}]
