import base64
import csv
import gzip
import json
import signal
import subprocess
import sys

import pytest
from pyarrow import parquet

from tests.support import wire
from tests.support.running import cli, eventually, record, report, sql
from tests.support.suites import case, write_lines
from tests.support.wire import assistant, call, completion, exchange, result, user

EVERYTHING = [
    "SELECT * FROM v_exchanges ORDER BY id",
    "SELECT * FROM v_calls ORDER BY 1, 2",
    "SELECT * FROM v_flags ORDER BY 1, 2",
]
TEXT_CALL = completion(assistant("[uptime()]"))
AWKWARD = [
    exchange(b"\xff\0", b"\xfe", 400, query="a=1", path="//odd"),
    exchange(reply=gzip.compress(wire.as_bytes(TEXT_CALL)), response_headers=[("content-encoding", "gzip")]),
    exchange(response_headers=[("content-encoding", "gzip")]),
    exchange(reply=b"{}", status=502, ending="transport_error", own_reply=True, error="It was refused"),
    exchange(reply=b"", status=None, ending="cut_off", run="é", episode="e", case="c"),
    exchange(b"", b"", oversize=True),
    exchange(wire.request(tools=[]), assistant("=Hi\u2028"), channel="text"),
    exchange(
        reply=TEXT_CALL,
        channel="mine",
        traits=["lists_tools", "restores"],
        sent_request_body=wire.as_bytes(wire.request(max_tokens=20)),
        delivered_response_body=wire.as_bytes(completion(assistant(None, call()))),
    ),
]


@pytest.fixture
def filled(db):
    assert cli("import", wire.DATA / "captured.jsonl", "--db", db).status == 0
    record(db, AWKWARD)
    return db


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_an_export_imports_back_to_the_same_rows(filled, tmp_path, name):
    copy = tmp_path / "copy.db"
    assert cli("export", "--db", filled, "-o", name).status == cli("import", name, "--db", copy).status == 0
    assert [sql(copy, query) for query in EVERYTHING] == [sql(filled, query) for query in EVERYTHING]
    assert (report(copy), cli("export", "--db", copy).raw) == (
        report(filled),
        cli("export", "--db", filled).raw,
    )
    assert "imported 0 exchanges" in cli("import", name, "--db", filled).err
    assert (tmp_path / name).stat().st_mode & 0o077 == 0


def test_an_export_carries_gold_and_rewards(db, tmp_path):
    made = [exchange(case="a", episode="e", run="r"), exchange(reply=assistant("No."), case="b", run="r")]
    record(db, [*made, exchange(run="unlabelled")])
    suite = write_lines(tmp_path / "s.jsonl", [case("a", "x", "db1"), case("b", "y")])
    rewards = write_lines(tmp_path / "r.jsonl", [{"episode": "e", "reward": 1}])
    assert cli("label", suite, "--db", db).status == cli("label", rewards, "--db", db).status == 0
    said = cli("export", "--db", db, "--run", "r", "-o", "x.jsonl").err
    assert cli("import", "x.jsonl", "--db", "copy.db").status == 0

    def fidelity(store):
        return report(store, "--run", "r")["groups"][0]["fidelity"]["pooled"]

    assert (fidelity(db), fidelity("copy.db")) == (1, 1)  # only gold knows that the prose was right
    assert report("copy.db") == report(db, "--run", "r")
    assert said == "Exported 2 exchanges.\n"


def test_gold_can_take_any_value_for_an_argument_also_after_an_export(sqlite_db, tmp_path):
    calls = {"a": '{"host": "db1", "tries": 9}', "b": '{"host": "db1"}', "c": '{"host": "db2", "tries": 1}'}
    record(
        sqlite_db,
        [exchange(reply=assistant(None, call(arguments=one)), case=key) for key, one in calls.items()],
    )
    gold = {"calls": [{"name": "ping", "arguments": {"host": "db1"}, "any": ["tries"]}]}
    suite = write_lines(tmp_path / "s.jsonl", [case(key, key) | {"gold": gold} for key in calls])
    assert cli("label", suite, "--db", sqlite_db).status == 0
    cli("export", "--db", sqlite_db, "-o", "x.jsonl")
    cli("import", "x.jsonl", "--db", "copy.db")
    for db in (sqlite_db, "copy.db"):
        assert [row["correct"] for row in sql(db, "SELECT correct FROM v_scores ORDER BY case_id")] == [
            1,
            0,
            0,
        ]
        assert "tries = any value" in cli("show", "last", "--db", db).out


def test_csv_and_parquet_hold_the_view(filled, tmp_path):
    rows = sql(filled, "SELECT id, prompt_tokens FROM v_exchanges ORDER BY started_at")
    assert (
        cli("export", "--db", filled, "-o", "x.csv").status
        == cli("export", "--db", filled, "-o", "x.parquet").status
        == 0
    )
    with (tmp_path / "x.csv").open(newline="") as file:
        table = list(csv.DictReader(file))
    assert [row["id"] for row in table] == [row["id"] for row in rows]
    assert "'=Hi\\u2028" in {row["content"] for row in table}
    assert parquet.read_table(tmp_path / "x.parquet", columns=["id", "prompt_tokens"]).to_pylist() == rows
    assert len(cli("export", "--db", filled, "--run", "é").out.splitlines()) == 1


def test_bad_destinations_are_named(sqlite_db):
    record(sqlite_db)
    assert cli("export", "--db", sqlite_db, "--format", "parquet").fails_with("--output")
    assert cli("export", "--db", sqlite_db, "-o", "nowhere/x.jsonl").fails_with("No such file")
    assert cli("export", "--db", sqlite_db, "-o", sqlite_db).fails_with("the database itself")


def entry(path, status=200, **content):
    headers = [{"name": ":authority", "value": "h"}, {"name": "Authorization", "value": "Bearer k"}]
    request = {
        "method": "POST",
        "url": f"http://h:1{path}",
        "headers": headers,
        "postData": {"text": json.dumps(wire.request())},
    }
    response = {
        "status": status,
        "headers": [{"name": "Content-Encoding", "value": "br"}],
        "content": content,
    }
    return {
        "startedDateTime": "2026-03-01T10:00:00.000Z",
        "time": 12.5,
        "request": request,
        "response": response,
    }


@pytest.mark.parametrize("indent", [None, 2])
def test_a_har_file(sqlite_db, tmp_path, indent):
    body = wire.as_bytes(completion(assistant(None, call())))
    entries = [
        entry(wire.CHAT, text=body.decode()),
        entry(wire.CHAT, text=base64.b64encode(body).decode(), encoding="base64"),
    ]
    entries += [entry(wire.CHAT, 0), entry(wire.CHAT, size=0), entry("/favicon.ico", text="")]
    (tmp_path / "x.har").write_text(json.dumps({"log": {"entries": entries}}, indent=indent))
    assert "imported 4 exchanges, passed over 1" in cli("import", "x.har", "--db", sqlite_db).err
    assert "imported 0" in cli("import", "x.har", "--db", sqlite_db).err
    rows = sql(sqlite_db, "SELECT outcome FROM v_exchanges WHERE upstream = 'h:1' ORDER BY 1")
    assert [row["outcome"] for row in rows] == ["passthrough", "transport_error", "valid_call", "valid_call"]
    assert b"Bearer k" not in cli("export", "--db", sqlite_db).raw


def test_trajectories(db, tmp_path):
    conversation = [user("Go"), assistant(None, call(call_id="")), result(), assistant("Up."), user("Thanks")]
    write_lines(
        tmp_path / "t.jsonl", [{"task_id": 0, "trial": n, "reward": n, "traj": conversation} for n in (0, 1)]
    )
    assert "line 1: it has calls but no tools" in cli("import", "t.jsonl", "--db", db).err
    (tmp_path / "tools.json").write_text(json.dumps(wire.TOOLS, indent=1))
    for _ in range(2):
        assert cli("import", "t.jsonl", "--tools", "tools.json", "--model", "m", "--db", db).status == 0
    built = report(db)
    [group] = built["groups"]
    assert (group["episodes"], group["outcomes"], built["findings"]) == (2, {"valid_call": 2, "prose": 2}, [])
    assert group["success"]["pass_k"] == {"1": 0.5, "2": 0}
    write_lines(tmp_path / "own.jsonl", [{"messages": conversation, "tools": wire.TOOLS}] * 2)
    assert cli("import", "own.jsonl", "--db", db).status == 0
    assert report(db, "--run", "own")["groups"][0]["episodes"] == 2
    assert cli("import", "t.jsonl", "--tools", "t.jsonl", "--db", db).fails_with("line 1", "not a tool")


def test_tail_follows_what_is_stored_even_if_it_started_long_ago(db, tmp_path):
    old, latest, slow = exchange(), exchange(), exchange(at_s=-9999)
    record(db, [old, latest])
    assert latest.id[-8:] in cli("tail", "--db", db, "-n", 1, "--no-follow").out
    command = [sys.executable, "-m", "toolglass", "tail", "--db", str(db), "-n", "1", "--format", "json"]
    log = tmp_path / "tail.log"
    with log.open("w") as out, subprocess.Popen(command, stdout=out) as process:
        try:
            eventually(lambda: latest.id in log.read_text())
            record(db, [slow])
            eventually(lambda: slow.id in log.read_text())
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert [json.loads(line)["id"] for line in log.read_text().splitlines()] == [latest.id, slow.id]
