import json
import signal
import subprocess
import sys
import threading
from collections import Counter

import jsonschema_rs
import pytest

from tests.support import wire
from tests.support.running import cli, eventually, report, sql
from tests.support.suites import case, write_lines
from tests.support.upstream import unused_port
from tests.support.wire import assistant, call
from toolglass.experiments.run.suites import BUILT_IN
from toolglass.recorder.files import load_suite

CASES = [
    case("right", "db1", "db1", tags={"kind": "easy"}),
    case("wrong-é", "db2", "db2", tags={"kind": "hard"}),
    case("quiet", "Hello"),
    case("eager", "Goodbye"),
    case("toolless", "Call anyway", tools=[]),
]


def model(peer, seen):
    said = seen.json()["messages"][-1]["content"]
    text = {"Hello": "Hi.", "Call anyway": '<tool_call>{"name": "x", "arguments": {}}</tool_call>'}.get(said)
    peer.say(seen, assistant(text) if text else assistant(None, call()))


@pytest.fixture
def suite(tmp_path, upstream, monkeypatch):
    monkeypatch.setenv("TOOLGLASS_VERSION_LOOKUP", "false")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    upstream.script = model
    return write_lines(tmp_path / "mine.jsonl", CASES)


def run(suite, upstream, db, *options):
    return cli(
        "run",
        suite,
        "--upstream",
        upstream.url,
        "--model",
        "m",
        "--db",
        db,
        "--run",
        "r",
        "--format",
        "json",
        *options,
    )


def test_a_suite_is_sent_recorded_and_scored(db, suite, upstream, monkeypatch):
    monkeypatch.setenv("TOOLGLASS_API_KEY", "k")
    [group] = run(suite, upstream, db, "--repeats", 2, "--seed", 7).json()["groups"]
    sent = sorted(json.dumps(seen.json(), sort_keys=True) for seen in upstream.requests)
    wanted = [
        {
            "model": "m",
            "seed": seed,
            "messages": one["messages"],
            **({"tools": one["tools"]} if one["tools"] else {}),
        }
        for one in CASES
        for seed in (7, 8)
    ]
    assert sent == sorted(json.dumps(body, sort_keys=True) for body in wanted)
    assert upstream.requests[0].values("authorization") == ["Bearer k"]
    assert [(group[name]["hits"], group[name]["n"], group[name]["cases"]) for name in ("tcr", "ocr")] == [
        (2, 4, 2),
        (4, 6, 3),
    ]
    assert group["bta"]["mean"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    stages = sql(db, "SELECT DISTINCT case_id, failed_stage FROM v_scores WHERE correct = 0 ORDER BY 1")
    assert [tuple(row.values()) for row in stages] == [
        ("eager", "attempted"),
        ("toolless", "attempted"),
        ("wrong-é", "right_values"),
    ]

    by_tag = {
        one["tag:kind"]: one["tcr"] and one["tcr"]["mean"]
        for one in report(db, "--by", "tag:kind,suite")["groups"]
    }
    assert by_tag == {"easy": 1, "hard": 0, None: None}
    sieve = " ".join(cli("report", "--db", db, "--sieve", "--by", "tool").out.split())
    assert "tool ping 4 turns wanted a call served 4 100%" in sieve
    assert "right values 2 50%" in sieve
    [wrong] = sql(db, "SELECT max(exchange_id) AS id FROM v_scores WHERE failed_stage = 'right_values'")
    assert 'host = "db2" host = "db1"' in " ".join(cli("show", wrong["id"], "--db", db).out.split())

    before = report(db, "--save")
    assert {"tcr", "ocr", "bta"} < {row["rate"] for row in sql(db, "SELECT rate FROM v_rates")}
    assert cli("db", "reclassify", "--db", db).status == cli("db", "rescore", "--db", db).status == 0
    assert report(db) == before
    for output in ("table", "md", "csv"):
        assert "tcr" in cli("report", "--db", db, "--format", output).out.lower()


def test_a_gated_model_earns_no_restraint(sqlite_db, suite, upstream):
    upstream.script = lambda peer, seen: peer.reply(wire.recorded("ollama-gate").response_body, 400)
    built = run(suite, upstream, sqlite_db, "--rule", "bfcl").json()
    [group] = built["groups"]
    assert (group["tcr"], group["ocr"], group["bta"], group["unanswered"]) == (None, None, None, 5)
    assert "http://127.0.0.1:8400/channel/text/v1" in built["findings"][0]["fix"]


def test_channels_and_streams_take_the_relays_path(sqlite_db, suite, upstream):
    upstream.script = lambda peer, seen: peer.say(seen, assistant('[ping(host="db1")]'))
    [group] = run(suite, upstream, sqlite_db, "--channel", "text", "--stream", "--limit", 1).json()["groups"]
    assert "tools" not in upstream.requests[0].json()
    assert (group["channel"], group["tcr"]["hits"], group["delivered"]["hits"]) == ("text", 1, 1)


def test_resuming_sends_only_what_has_no_answer(sqlite_db, suite, upstream):
    upstream.script = lambda peer, seen: peer.hang_up() if b"db2" in seen.body else model(peer, seen)
    assert run(suite, upstream, sqlite_db).json()["groups"][0]["unanswered"] == 1
    upstream.script = model
    [group] = run(suite, upstream, sqlite_db).json()["groups"]
    assert (len(upstream.requests), group["unanswered"], group["turns"], group["attempts"]) == (6, 0, 5, 6)
    assert len(run(suite, upstream, sqlite_db, "--model", "other").json()["groups"]) == 2
    assert len(upstream.requests) == 11


def test_resuming_applies_edited_gold_and_retries_a_missing_model(sqlite_db, suite, upstream):
    upstream.script = lambda peer, seen: peer.reply(wire.error("model 'm' not found"), 404)
    run(suite, upstream, sqlite_db)
    upstream.script = model
    run(suite, upstream, sqlite_db)
    write_lines(suite, [CASES[0], {**CASES[1], "gold": CASES[0]["gold"]}, *CASES[2:]])
    run(suite, upstream, sqlite_db)
    tcr = report(sqlite_db, "--by", "model")["groups"][0]["tcr"]
    assert (len(upstream.requests), tcr["hits"], tcr["cases"]) == (10, 2, 2)


def test_a_misnamed_key_in_gold_is_not_taken_for_no_arguments(sqlite_db, suite, upstream):
    write_lines(
        suite, [CASES[0], {**CASES[1], "gold": {"calls": [{"name": "ping", "parameters": {"host": "a"}}]}}]
    )
    assert "line 2: a gold call has the key 'parameters'" in run(suite, upstream, sqlite_db).err


def test_ctrl_c_keeps_finished_work_and_concurrency_is_bounded(sqlite_db, suite, upstream, tmp_path):
    release, log = threading.Event(), tmp_path / "log"
    upstream.script = lambda peer, seen: (release.wait(30), model(peer, seen))
    command = [sys.executable, "-m", "toolglass", "run", suite, "--upstream", upstream.url, "--model", "m"]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, "--db", sqlite_db, "--run", "r", "--concurrency", "2"], stderr=errors
        ) as process,
    ):
        eventually(lambda: len(upstream.requests) == 2)
        process.send_signal(signal.SIGINT)
        eventually(lambda: "Finishing" in log.read_text())
        release.set()
    assert (process.returncode, len(upstream.requests), len(sql(sqlite_db, "SELECT * FROM v_scores"))) == (
        130,
        2,
        2,
    )
    assert "--run r" in log.read_text()
    assert run(suite, upstream, sqlite_db).json()["groups"][0]["attempts"] == 5


def test_a_dead_upstream_stops_the_run_with_one_line(sqlite_db, suite):
    ran = cli(
        "run", "basics", "--upstream", f"http://127.0.0.1:{unused_port()}", "--model", "m", "--db", sqlite_db
    )
    assert (ran.status, ran.err.count("\n")) == (2, 2)
    assert "connection was refused" in ran.err
    assert len(sql(sqlite_db, "SELECT id FROM v_exchanges")) < 12


def test_bad_cases_are_named_first_and_the_others_still_run(sqlite_db, suite, upstream):
    write_lines(suite, [CASES[0], CASES[0], case("unoffered", "x", "h", tools=[]), {"id": "bare"}, CASES[2]])
    ran = run(suite, upstream, sqlite_db)
    lines = ran.err.splitlines()
    assert (ran.status, len(upstream.requests)) == (2, 2)
    assert "line 2: the id right is a duplicate of the one on line 1" in lines[0]
    assert "line 3: the gold of unoffered calls ping" in lines[1]
    assert "line 4: the key 'gold' is missing" in lines[2]


FUNCTION = {
    "name": "net.ping",
    "parameters": {"type": "dict", "properties": {"type": {"type": "tuple", "items": {"type": "float"}}}},
}


def test_a_corrupt_published_answer_is_named_and_left_out(tmp_path, caplog):
    path = write_lines(tmp_path / "q.json", [{"id": n, "question": "Go", "function": FUNCTION} for n in "ab"])
    answers = [
        {"id": "a", "ground_truth": [{"deck": [[], ""]}]},
        {"id": "b", "ground_truth": [{"net.ping": {}}]},
    ]
    assert [one.id for one in load_suite(path, write_lines(tmp_path / "a.json", answers), pytest.fail)] == [
        "b"
    ]
    assert "line 1 is left out" in caplog.text


def test_bfcl_and_when2call_files(tmp_path):
    question = {"question": [[wire.user("Go")]], "function": [FUNCTION]}
    path = write_lines(tmp_path / "BFCL_v4_simple.json", [{"id": "simple_0", **question}])
    assert cli("run", path, "--upstream", "http://127.0.0.1:9", "--model", "m").fails_with(
        "possible_answer", "--answers"
    )
    write_lines(
        tmp_path / "possible_answer" / path.name,
        [{"id": "simple_0", "ground_truth": [{"net.ping": {"type": [[1.0], ""]}}]}],
    )
    [found] = load_suite(path, None, pytest.fail)
    assert found.gold.offered["net_ping"].schema == {
        "type": "object",
        "properties": {"type": {"type": "array", "items": {"type": "number"}}},
    }
    assert (found.gold.calls[0].name, found.gold.calls[0].optional, found.tags) == (
        "net_ping",
        ["type"],
        {"category": "simple"},
    )
    other = write_lines(tmp_path / "other.json", [{"id": "irrelevance_0", **question}])
    assert load_suite(other, None, pytest.fail)[0].gold.calls == []

    item = {
        "question": "Go",
        "tools": [json.dumps(FUNCTION)],
        "answers": {"tool_call": '{"name": "net.ping", "arguments": {"type": [1]}}'},
    }
    write_lines(
        other, [{"uuid": kind, "correct_answer": kind, **item} for kind in ("tool_call", "request_for_info")]
    )
    assert [[made.allowed for made in one.gold.calls] for one in load_suite(other, None, pytest.fail)] == [
        [{"type": [[1]]}],
        [],
    ]


def test_basics_is_whole_and_its_gold_fits_its_schemas():
    cases = load_suite(BUILT_IN["basics"], None, pytest.fail)
    assert (len(cases), sum(not one.gold.calls for one in cases)) == (132, 44)
    assert len({json.dumps(one.messages) for one in cases}) == 132
    assert len({made.name for one in cases for made in one.gold.calls}) == 12
    assert min(Counter(one.tags["category"] for one in cases).values()) >= 12
    for one in cases:
        for made in one.gold.calls:
            for pick in (0, -1):
                arguments = {name: values[pick] for name, values in made.allowed.items()}
                jsonschema_rs.validate(one.gold.offered[made.name].schema, arguments)
