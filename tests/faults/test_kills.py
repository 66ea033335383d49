"""`kill -9` under load, and a database that goes away."""

import os
import random
import signal
import sqlite3
import time
from contextlib import closing, contextmanager, suppress

import pytest

from tests.support.running import Serve, eventually, report
from tests.support.traffic import Traffic, stored_outcomes
from toolglass.spool.writer import RECORD_MARK, encode_record


def tear_the_tails(spool, rng):
    """As if each writer had died in the middle of one more record."""
    record = encode_record("0" * 24, {"started_us": 1}, [b"x" * 500, b"", b"", b""], last=True)
    for path in spool.glob("*.log"):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(record[: rng.randrange(len(RECORD_MARK), len(record))])


def test_what_a_client_saw_finish_is_stored_once_whatever_is_killed(
    db, tmp_path, upstream, soak, monkeypatch
):
    traffic, rng = Traffic(upstream), random.Random(0)
    for victim in ["recorder, then relay", "both"] * (20 if soak else 1):
        with Serve(db, tmp_path, "--upstream", upstream.url) as serve, traffic.flowing(serve):
            traffic.wait_for(rng.randrange(50, 1500 if soak else 300))
            if victim != "both":
                failed, first = len(traffic.failed), serve.recorder_pid
                os.kill(first, signal.SIGKILL)
                eventually(lambda: serve.recorder_pid not in (None, first) and serve.health() == 200)  # noqa: B023
                assert len(traffic.failed) == failed
            with traffic.in_flight(serve):
                if victim == "both":
                    serve.kill()
                    tear_the_tails(serve.spool, rng)
                else:  # its recorder lives on for a while, beside the next one
                    serve.process.kill()
                    serve.process.wait()
    monkeypatch.setenv("TOOLGLASS_SPOOL_DIR", str(serve.spool))
    stored = stored_outcomes(db)
    assert {stored.get(number) for number in traffic.finished} == {"valid_call"}
    assert {stored.get(number) for number in traffic.held} == {"transport_error"}
    assert {stored.get(number) for number in traffic.reached_the_stack} == {"valid_call", "transport_error"}
    assert (report(db)["gaps"], list(serve.spool.glob("*.log"))) == ([], [])


@contextmanager
def away(db, postgres):
    if "://" in str(db):
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()
    else:
        with closing(sqlite3.connect(db, timeout=30)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield


@pytest.mark.parametrize("stopped_meanwhile", [False, True])
def test_traffic_is_untouched_while_the_database_is_away(
    db, postgres, tmp_path, upstream, soak, stopped_meanwhile, monkeypatch
):
    if stopped_meanwhile and not soak:
        pytest.skip("only with --soak")
    traffic = Traffic(upstream)
    with Serve(db, tmp_path, "--upstream", upstream.url) as serve:
        with traffic.flowing(serve, clients=1):
            traffic.wait_for(100)
            with away(db, postgres):
                eventually(lambda: serve.health() == 503)
                time.sleep(20 * soak)
                traffic.wait_for(100)
                assert (serve.health("/livez"), traffic.failed) == (200, set())
                if stopped_meanwhile:
                    assert serve.stop() == 0
            eventually(lambda: stopped_meanwhile or serve.health() == 200, 120)
        assert stopped_meanwhile or (serve.stop(), traffic.failed) == (0, set())
    monkeypatch.setenv("TOOLGLASS_SPOOL_DIR", str(serve.spool))
    assert stored_outcomes(db) == dict.fromkeys(traffic.finished, "valid_call")
