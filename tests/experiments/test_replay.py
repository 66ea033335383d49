import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.support import wire
from tests.support.running import cli, eventually, record, report, sql
from tests.support.stack import Stack, tagged
from tests.support.suites import case, write_lines
from tests.support.upstream import unused_port

GATE = wire.error("this model does not support tools")


@pytest.fixture(autouse=True)
def _no_lookups(monkeypatch):
    monkeypatch.setenv("TOOLGLASS_VERSION_LOOKUP", "false")


def refused(upstream, number, **fields):
    fields = {
        "run": "r",
        "upstream_url": upstream.url,
        "upstream": upstream.url.removeprefix("http://"),
        **fields,
    }
    return [wire.exchange(wire.request(wire.user(f"Task {n}")), GATE, 400, **fields) for n in range(number)]


def replay(db, *options):
    return cli("replay", "r", "--db", db, "--format", "json", *options)


def test_each_variation_is_a_new_run_paired_with_the_original(db, upstream, tmp_path):
    upstream.script = Stack("ollama", "gate", model=lambda prompt: tagged("ping", host="db1"))
    record(db, refused(upstream, 10))
    cli("label", write_lines(tmp_path / "s.jsonl", [case("c", "Task 0", "db1")]), "--db", db)
    [before] = report(db)["groups"]
    options = ["--channel", "native", "--channel", "text", "--repeats", 2]
    assert [row["requests"] for row in replay(db, *options, "--dry-run").json()] == [20, 20]
    assert upstream.requests == []

    native, text = replay(db, *options).json()["replays"]
    assert [(one["b"]["name"], one["verdict"], one["pairs"], one["units"]) for one in (native, text)] == [
        ("r+native", "undecided", 10, 10),
        ("r+text", "better", 10, 10),
    ]
    assert (text["noise"]["changed"], text["noise"]["turns"]) == (0, 20)
    assert len(sql(db, "SELECT 1 FROM v_exchanges a JOIN v_exchanges b ON b.replay_of = a.id")) == 40
    assert report(db, "--run", "r+text")["groups"][0]["tcr"]["hits"] == 2
    assert {**before, "replay": None} in report(db)["groups"]
    replay(db, *options)
    assert len(upstream.requests) == 40


def test_requests_go_as_recorded_in_their_own_protocol_and_order(sqlite_db, upstream, monkeypatch):
    monkeypatch.setenv("TOOLGLASS_API_KEY", "k")
    first = wire.request()
    second = wire.request(*first["messages"], wire.assistant(None, wire.call()), wire.result())
    other = wire.recorded("ollama-messages-call")
    other.run, other.query = "r", "beta=true&key=[masked]"
    other.request_headers = [("anthropic-version", "2023-06-01"), ("authorization", "[masked]")]
    record(sqlite_db, [wire.exchange(first, run="r"), wire.exchange(second, run="r"), other])
    assert replay(sqlite_db, "--upstream", upstream.url).status == 0
    assert [seen.body for seen in upstream.requests if seen.target == wire.CHAT] == list(
        map(wire.as_bytes, (first, second))
    )
    [seen] = [seen for seen in upstream.requests if seen.target == "/v1/messages?beta=true"]
    assert seen.body == other.request_body
    assert [seen.values(name) for name in ("anthropic-version", "x-api-key")] == [["2023-06-01"], ["k"]]
    assert sorted(
        row["turns"] for row in sql(sqlite_db, "SELECT turns FROM v_episodes WHERE run != 'r'")
    ) == [1, 2]


def test_it_stops_once_decided_in_an_order_that_the_seed_fixes(db, upstream):
    record(db, refused(upstream, 50))
    orders = []
    for name, seed in (("x", 0), ("y", 0), ("z", 1)):
        upstream.requests.clear()
        options = ["--model", "n", "--until-decided", "--concurrency", 1, "--name", name, "--seed", seed]
        [found] = replay(db, *options).json()["replays"]
        assert (found["verdict"], found["warnings"]) == ("better", [])
        assert (found["stopping"]["units"], found["stopping"]["saved"]) == (8, 42 / 50)
        orders.append([seen.json()["messages"][0]["content"] for seen in upstream.requests])
    assert orders[0] == orders[1] != orders[2]
    assert orders[0] != sorted(orders[0])
    assert {seen.json()["model"] for seen in upstream.requests} == {"n"}


def test_bets_wait_for_a_slow_request(sqlite_db, upstream):
    """If quick successes were bet on first, this replay would be called better before its failures came."""
    record(sqlite_db, refused(upstream, 30))
    order, rest_done = [], threading.Event()

    def first_is_slow(peer, seen):
        order.append(seen)
        if seen is order[0]:
            rest_done.wait(20)
        elif len(order) == 30:
            rest_done.set()
        peer.say(seen, wire.assistant(None, wire.call()))

    upstream.script = first_is_slow
    [found] = replay(sqlite_db, "--model", "n", "--until-decided", "--concurrency", 2).json()["replays"]
    assert (found["stopping"]["sent"], found["stopping"]["units"]) == (30, 8)


def test_a_budget_sends_a_share_and_decides_on_it(sqlite_db, upstream):
    record(sqlite_db, refused(upstream, 40))
    [found] = replay(sqlite_db, "--model", "n", "--budget", "25%").json()["replays"]
    assert (found["verdict"], found["partial"]["finished"], len(upstream.requests)) == ("better", 10, 10)


def test_ctrl_c_keeps_what_is_finished_and_the_same_command_resumes(sqlite_db, upstream):
    record(sqlite_db, refused(upstream, 9))
    answer, release = upstream.script, threading.Event()
    upstream.script = lambda peer, seen: (
        (len(upstream.requests) < 4 or release.wait(20)) and answer(peer, seen)
    )
    command = [sys.executable, "-m", "toolglass", "replay", "r", "--db", sqlite_db, "--concurrency", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(upstream.requests) == 4)
        process.send_signal(signal.SIGINT)
        assert any("Finishing" in line for line in process.stderr)
        release.set()
        assert process.wait(30) == 130
    assert replay(sqlite_db).json()["replays"][0]["pairs"] == 9
    assert len({seen.body for seen in upstream.requests}) == len(upstream.requests) == 9


def test_a_missing_model_stops_it_and_counts_against_nobody_once_it_is_there(sqlite_db, upstream):
    record(sqlite_db, refused(upstream, 9))
    answer, upstream.script = upstream.script, Stack("ollama")
    ran = replay(sqlite_db, "--model", "missing", "--concurrency", 1)
    assert (ran.status, ran.out, len(upstream.requests)) == (2, "", 5)
    assert "no model 'missing'" in ran.err.splitlines()[-1]
    upstream.script = answer
    assert replay(sqlite_db, "--model", "missing").json()["replays"][0]["b"]["mean"] == 1


def test_a_busy_stack_is_asked_again_and_never_counts_as_a_result(sqlite_db, upstream):
    record(sqlite_db, refused(upstream, 10))
    answer = upstream.script

    def busy(peer, seen):
        refuses = b"Task 3" in seen.body or len(upstream.requests) == 1
        return peer.reply(wire.error("Busy"), 503) if refuses else answer(peer, seen)

    upstream.script = busy
    ran = replay(sqlite_db, "--model", "n")
    [found] = json.loads(ran.out)["replays"]
    assert (ran.status, found["pairs"], found["unanswered"], found["b"]["mean"]) == (2, 9, 1, 1)
    assert "1 request got no answer" in ran.err


def test_another_upstream_is_not_the_same_set_up_and_needs_its_own_run(sqlite_db, upstream):
    record(sqlite_db, [wire.exchange(run="r", upstream="old")])
    [found] = replay(sqlite_db, "--upstream", upstream.url, "--name", "x").json()["replays"]
    assert (found["differs_in"], found["noise"]) == (["upstream"], None)
    assert replay(sqlite_db, "--upstream", upstream.url, "--name", "x", "--model", "n").fails_with(
        "other traffic"
    )


def test_what_cannot_be_sent_is_named_and_the_rest_is_sent(sqlite_db, upstream):
    record(sqlite_db, exchanges := refused(upstream, 3))
    with closing(sqlite3.connect(sqlite_db)) as connection, connection:
        connection.execute("UPDATE exchanges SET body_state = 'redacted' WHERE id = ?", [exchanges[0].id])
    ran = replay(sqlite_db)
    assert (ran.status, len(upstream.requests)) == (2, 2)
    assert "1 request cannot be sent again: its body_state is redacted" in ran.err


def test_bad_input_is_one_line(sqlite_db, upstream):
    record(sqlite_db, refused(upstream, 1), refused(upstream, 1, run="other"))
    assert replay(sqlite_db, "--channel", "loud").fails_with("no channel 'loud'")
    assert replay(sqlite_db, "--name", "other").fails_with("holds other traffic")
    assert replay(sqlite_db, "--until-decided", "--rate", "bta").fails_with("no rate 'bta'")
    assert cli("replay", "none", "--db", sqlite_db).fails_with("matches no exchange")
    assert upstream.requests == []
    dead = replay(sqlite_db, "--upstream", f"http://127.0.0.1:{unused_port()}")
    assert (dead.status, "connection was refused" in dead.err) == (2, True)
