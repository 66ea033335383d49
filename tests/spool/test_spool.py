import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from zlib import crc32

import pytest

from tests.support import wire
from tests.support.running import report, sql
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.errors import DatabaseUnreachableError, ToolglassError
from toolglass.recorder.drain import Recorder
from toolglass.relay.recording import REQUEST, RESPONSE, Recording
from toolglass.spool.writer import CHECKED_FROM, HEADER, MAGIC, RECORD_MARK, Spool, encode_record
from toolglass.store.db import database as database_module
from toolglass.verdicts import classify

SAMPLE = wire.exchange()


def started(spool, **fields):
    recording = Recording(spool, 2**30)
    recording.note(path=wire.CHAT, **{"status": 200, **fields})
    recording.add(REQUEST, SAMPLE.request_body)
    recording.flush()
    return recording


def finished(spool, **fields):
    recording = started(spool, **fields)
    recording.add(RESPONSE, SAMPLE.response_body)
    recording.finish("complete")


def spooled(folder, count):
    spool = Spool(folder)
    for _ in range(count):
        finished(spool)
    spool.close()
    [path] = folder.glob("*.log")
    return path


def drain(db, folder, judge=classify):
    with migrated(Settings(db=str(db))) as database, Recorder(database, folder, judge) as recorder:
        recorder.drain()
    return [row["outcome"] for row in sql(db, "SELECT outcome FROM v_exchanges ORDER BY started_at")]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "spool"


def test_a_file_stays_until_its_last_exchange_has_ended(sqlite_db, folder):
    spool = Spool(folder)
    slow = started(spool)
    finished(spool)
    spool.close()
    assert (drain(sqlite_db, folder), len(list(folder.iterdir()))) == (["valid_call"], 1)
    slow.finish("client_abort")
    assert (drain(sqlite_db, folder), list(folder.iterdir())) == (["client_abort", "valid_call"], [])


@pytest.mark.parametrize("missing", [1, 50, 400])
def test_a_torn_tail_leaves_that_exchange_cut_off(sqlite_db, folder, missing):
    path = spooled(folder, 2)
    path.write_bytes(path.read_bytes()[:-missing])
    assert (drain(sqlite_db, folder), list(folder.iterdir())) == (["valid_call", "transport_error"], [])


@pytest.mark.parametrize("at", [0, 7, 192])
def test_damage_costs_one_exchange_and_the_file_is_kept(sqlite_db, folder, at, caplog):
    path = spooled(folder, 3)
    data = bytearray(path.read_bytes())
    data[data.index(RECORD_MARK) + at] ^= 0x40
    path.write_bytes(data)
    assert drain(sqlite_db, folder) == ["valid_call"] * 2
    assert [kept.suffix for kept in folder.iterdir()] == [".damaged"]
    assert "kept as" in caplog.text
    assert "a spool file is damaged" in report(sqlite_db)["notes"][0]


@pytest.mark.parametrize("number", [0, 1, 2])
def test_an_exchange_that_lacks_a_record_is_a_gap_and_gets_no_verdict(sqlite_db, folder, number):
    spool = Spool(folder)
    recording = started(spool)
    recording.add(RESPONSE, SAMPLE.response_body)
    recording.flush()
    recording.finish("complete")
    finished(spool)
    spool.close()
    [path] = folder.glob("*.log")
    data = bytearray(path.read_bytes())
    starts = [at for at in range(len(data)) if data.startswith(RECORD_MARK, at)]
    data[starts[number] + HEADER.size + 30] ^= 4
    path.write_bytes(data)
    assert drain(sqlite_db, folder) == ["valid_call"]
    assert sql(sqlite_db, "SELECT lost FROM v_gaps") == [{"lost": 1}]


@pytest.mark.parametrize("suffix", [".log", ".lost"])
def test_a_file_that_a_power_cut_emptied_may_be_a_gap(sqlite_db, folder, suffix):
    spooled(folder, 0)
    next(folder.glob(f"*{suffix}")).write_bytes(b"")
    drain(sqlite_db, folder)
    assert report(sqlite_db)["notes"][0].startswith("The record may have gaps")


def _with_no_sizes():
    checked = HEADER.pack(RECORD_MARK, 0, 0, b"0" * 24, True)[CHECKED_FROM:]
    return HEADER.pack(RECORD_MARK, 0, crc32(checked), b"0" * 24, True)


def _with(exchange_id="0" * 24, **fields):
    return encode_record(exchange_id, {"started_us": 1, **fields}, [b""] * 4, last=True)


@pytest.mark.parametrize(
    "record",
    [
        _with_no_sizes(),
        _with("\0" * 24),
        _with(started_us=10**18),
        _with(path=None),
        _with(status="200"),
        _with(request_headers=[["a"]]),
        _with(response_headers=[["a", 1]]),
    ],
    ids=range(7),
)
def test_nonsense_with_a_good_checksum_blocks_nothing(sqlite_db, folder, record):
    path = spooled(folder, 1)
    path.write_bytes(path.read_bytes() + record)
    assert drain(sqlite_db, folder) == ["valid_call"]
    assert path.with_suffix(".damaged").exists()


def test_a_file_whose_privacy_settings_are_damaged_is_recorded_without_text(sqlite_db, folder):
    path = spooled(folder, 2)
    path.write_bytes(path.read_bytes().replace(b"200", b"201", 1))
    assert drain(sqlite_db, folder) == ["valid_call"] * 2
    assert {row["body_state"] for row in sql(sqlite_db, "SELECT * FROM v_exchanges")} == {"none"}
    assert sql(sqlite_db, "SELECT lost FROM v_gaps") == [{"lost": 0}]


def test_a_newer_spool_is_left_alone(sqlite_db, folder, caplog):
    path = spooled(folder, 1)
    readable = path.read_bytes()
    path.write_bytes(MAGIC + b"\x63 something else")
    assert (drain(sqlite_db, folder), path.exists()) == ([], True)
    assert "newer Toolglass" in caplog.text
    assert "cannot be read by this Toolglass" in report(sqlite_db)["notes"][0]
    path.write_bytes(readable)
    assert (drain(sqlite_db, folder), report(sqlite_db)["gaps"]) == (["valid_call"], [])


def test_a_database_that_a_newer_release_has_migrated_is_not_written_to(sqlite_db, folder):
    path = spooled(folder, 1)
    with migrated(Settings(db=str(sqlite_db))) as database, Recorder(database, folder) as recorder:
        with database.writing() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(ToolglassError, match="newer Toolglass"):
            recorder.drain()
    assert path.exists()


def test_more_than_one_batch_is_drained(sqlite_db, folder):
    spooled(folder, 2100)
    assert len(drain(sqlite_db, folder)) == 2100


def test_an_exchange_that_trips_the_classifier_is_kept(sqlite_db, folder):
    def judge(exchange):
        raise RuntimeError

    spooled(folder, 1)
    assert drain(sqlite_db, folder, judge) == ["passthrough"]
    assert sql(sqlite_db, "SELECT body_state FROM v_exchanges") == [{"body_state": "exact"}]


FATAL_RECORDER = """
import sys
from pathlib import Path
from toolglass.verdicts import classify
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.recorder.drain import Recorder
from toolglass.recorder.quarantine import Deadline

def judge(exchange):
    return sum(range(10**12)) if exchange.run == "endless" else classify(exchange)

with migrated(Settings(db=sys.argv[1])) as database:
    Recorder(database, Path(sys.argv[2]), Deadline(judge, 0.5)).drain()
"""


def test_an_exchange_that_stops_the_recorder_twice_is_set_aside(sqlite_db, folder):
    spool = Spool(folder)
    for run in ("before", "endless", "after"):
        finished(spool, run=run)
    spool.close()
    command = [sys.executable, "-c", FATAL_RECORDER, sqlite_db, folder]
    assert [subprocess.run(command).returncode for _ in range(3)] == [-signal.SIGPROF, -signal.SIGPROF, 0]
    assert (drain(sqlite_db, folder), list(folder.iterdir())) == (
        ["valid_call", "passthrough", "valid_call"],
        [],
    )
    [row] = sql(sqlite_db, "SELECT reason, body_state FROM v_exchanges WHERE run = 'endless'")
    assert ("stopped the recorder" in row["reason"], row["body_state"]) == (True, "exact")


def test_a_row_that_the_database_refuses_blocks_no_other(postgres, folder):
    spool = Spool(folder)
    for status in (200, 2**40, 200):
        finished(spool, status=status)
    spool.close()
    assert drain(postgres.new_database(), folder) == ["valid_call"] * 2
    assert [kept.suffix for kept in folder.iterdir()] == [".damaged"]


def test_a_locked_database_only_delays(sqlite_db, folder, monkeypatch):
    monkeypatch.setattr(database_module, "_BUSY_S", 0.01)
    spooled(folder, 3)
    with migrated(Settings(db=str(sqlite_db))) as database, Recorder(database, folder) as recorder:
        with closing(sqlite3.connect(sqlite_db)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(DatabaseUnreachableError, match="locked"):
                recorder.drain()
        assert recorder.drain() == 3


def test_losses_in_very_many_runs_are_all_counted(sqlite_db, folder):
    spool = Spool(folder, cap=0)
    for number in range(200):
        finished(spool, run=f"{number}" + "\U0001f600" * 190)
    spool.close()
    assert (drain(sqlite_db, folder), list(folder.iterdir())) == ([], [])
    assert sql(sqlite_db, "SELECT sum(lost) AS n FROM v_gaps") == [{"n": 200}]
    assert [gap["run"] for gap in report(sqlite_db, "--run", "another")["gaps"]] == [""]
