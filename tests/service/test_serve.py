import os
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from tests.support import wire
from tests.support.running import Serve, cli_process, eventually, record, sql

COUNT = "SELECT outcome, count(*) AS n FROM v_exchanges GROUP BY outcome ORDER BY outcome"


def outcomes(db):
    return {row["outcome"]: row["n"] for row in sql(db, COUNT)}


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_exchange_in_flight_and_drains(db, tmp_path, upstream, stop_signal):
    release, answer = threading.Event(), upstream.script
    upstream.script = lambda peer, seen: (release.wait(20), answer(peer, seen))
    with Serve(db, tmp_path, "--upstream", upstream.url) as serve, ThreadPoolExecutor() as pool:
        assert serve.health() == serve.health("/livez") == 200
        pending = pool.submit(serve.chat)
        eventually(lambda: upstream.requests)
        os.killpg(serve.process.pid, stop_signal)  # as a terminal or a service manager sends it
        eventually(lambda: "Finishing 1 exchange" in serve.output)
        release.set()
        assert pending.result().status_code == 200
        assert serve.process.wait(30) == 0
        assert list(serve.spool.iterdir()) == []
        assert " valid_call" in serve.output
        assert "restarted" not in serve.output
    assert outcomes(db) == {"valid_call": 1}


def test_start_up_says_what_is_kept_and_names_a_misspelled_variable(
    sqlite_db, tmp_path, upstream, monkeypatch
):
    for name in ("RETENTION_BODIES", "RETENTION__VERDICTS", "ADMIN_TOKN", "SERVICE_HOST"):
        monkeypatch.setenv(f"TOOLGLASS_{name}", "7d")
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config="privacy.redact = true") as serve:
        assert "redacted text, verdicts = 7d\n" in serve.output
        assert sorted(line for line in serve.output.splitlines() if "no setting" in line) == [
            "TOOLGLASS_ADMIN_TOKN is no setting. Did you mean TOOLGLASS_ADMIN_TOKEN?",
            "TOOLGLASS_RETENTION_BODIES is no setting. Did you mean TOOLGLASS_RETENTION__BODIES?",
        ]


def test_a_second_signal_cuts_off_what_is_in_flight(sqlite_db, tmp_path, upstream):
    upstream.script = lambda peer, seen: peer.wait_for_hang_up()
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve, ThreadPoolExecutor() as pool:
        pending = pool.submit(serve.chat)
        eventually(lambda: upstream.requests)
        serve.process.send_signal(signal.SIGINT)
        eventually(lambda: "Finishing" in serve.output)
        assert serve.stop(signal.SIGINT) == 0
        assert isinstance(pending.exception(), httpx.TransportError)
    assert outcomes(sqlite_db) == {"transport_error": 1}


def test_what_a_killed_serve_spooled_is_seen_by_the_next_read(sqlite_db, tmp_path, upstream):
    def script(peer, seen):
        if seen.json()["model"] == "to the marker":
            peer.start_stream()
            for piece in wire.pieces(b"".join(wire.stream(wire.assistant("Hi"))), 7):
                peer.chunk(piece)
        peer.wait_for_hang_up()

    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve, ThreadPoolExecutor() as pool:
        os.kill(serve.recorder_pid, signal.SIGSTOP)
        for _ in range(5):
            serve.chat()
        upstream.script = script
        pool.submit(serve.chat)
        eventually(lambda: len(upstream.requests) == 6)
        with serve.client.stream("POST", wire.CHAT, json=wire.request(model="to the marker")) as response:
            lines = response.iter_lines()
            assert "data: [DONE]" in lines
            serve.kill()
    assert outcomes(sqlite_db) == {"prose": 1, "transport_error": 1, "valid_call": 5}


def test_a_dead_recorder_is_restarted_and_stores_each_exchange_once(sqlite_db, tmp_path, upstream):
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        serve.row(serve.chat())
        os.kill(serve.recorder_pid, signal.SIGKILL)
        serve.row(serve.chat())
        assert serve.stop() == 0
    assert outcomes(sqlite_db) == {"valid_call": 2}


def test_with_postgres_down_traffic_flows_and_is_stored_later(postgres, tmp_path, upstream):
    db = postgres.new_database()
    postgres.stop()
    try:
        serve = Serve(db, tmp_path, "--upstream", upstream.url)
        response = serve.chat()
        states = serve.health(), serve.health("/livez")
    finally:
        postgres.start()
    with serve:
        assert (response.status_code, states) == (200, (503, 200))
        assert "Traffic is relayed and spooled" in serve.output
        eventually(lambda: serve.health() == 200)
        assert serve.row(response)["outcome"] == "valid_call"


def test_fast_traffic_is_summarised(sqlite_db, tmp_path, upstream):
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        for _ in range(400):
            serve.chat()
        serve.stop()
        assert "exchanges: valid_call" in serve.output
        assert serve.output.count("\n") < 200


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], ["no upstream"]),
        (["--upstream", "localhost:11434"], ["upstream", "http://"]),
        (["--upstream", "http://127.0.0.1:x"], ["upstream", "ort"]),
        (["--upstream", "UP", "--port", "abc"], ["--port", "integer"]),
        (["--upstream", "UP", "--port", "70000"], ["--port", "65535"]),
        (["--upstream", "UP", "--prot", "1"], ["--prot"]),
        (["--upstream", "UP", "--channel", "nope"], ["nope", "native"]),
        (["--upstream", "UP", "--config", "missing.toml"], ["missing.toml"]),
        (["--upstream", "UP", "--db", "mysql://x/y"], ["mysql"]),
        (["--upstream", "UP", "--db", "postgresql://u:secret@h:port/d"], ["host or port"]),
        (["--upstream", "UP", "--db", "."], ["not a file"]),
        (["--upstream", "UP", "--db", "notes.txt"], ["not a database"]),
        (["--upstream", "UP", "--spool-dir", "notes.txt/spool"], ["spool", "Not a directory"]),
    ],
)
def test_bad_start_up_is_one_line(tmp_path, upstream, options, words):
    (tmp_path / "notes.txt").write_text("Not a database, and long enough to have a header. " * 5)
    options = [upstream.url if option == "UP" else option for option in options]
    ran = cli_process("serve", "--port", 0, "--admin-port", 0, *options)
    assert ran.fails_with(*words), ran
    assert "secret" not in ran.err


def test_a_busy_port_is_named(upstream):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        ran = cli_process("serve", "--upstream", upstream.url, "--port", 0, "--admin-port", port)
    assert ran.fails_with(port, "--admin-port")


def test_a_database_that_does_not_exist_on_the_server_stops_start_up(postgres, upstream):
    ran = cli_process(
        "serve", "--upstream", upstream.url, "--port", 0, "--admin-port", 0, "--db", postgres.url("typo")
    )
    assert ran.fails_with("typo", "does not exist")


def test_a_newer_database_stops_start_up(sqlite_db, upstream):
    record(sqlite_db)
    with closing(sqlite3.connect(sqlite_db)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    ran = cli_process("serve", "--upstream", upstream.url, "--port", 0, "--admin-port", 0, "--db", sqlite_db)
    assert ran.fails_with("newer Toolglass")
