"""Valid calls that the harness never answered."""

import sys

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.wire import assistant, call, exchange, request, result, user

CALLED = assistant(None, call())


def flagged(db):
    query = "SELECT turn, e.blame FROM v_flags JOIN v_exchanges e ON id = exchange_id"
    query += " WHERE flag = 'calls_unanswered'"
    return [(row["turn"], row["blame"]) for row in sql(db, query)]


def test_the_same_request_again_in_a_labelled_episode_is_the_harnesss_fault(db):
    record(db, [exchange(episode="e")], [exchange(episode="e")])
    assert (flagged(db), report(db)["ok"]) == ([(2, "harness")], False)


@pytest.mark.parametrize(
    "fields",
    [
        [{}],
        [{"episode": None}] * 2,
        [{"sent": request(temperature=0.7)}] * 2,
        [{"sent": request(seed=1)}, {"sent": request(seed=2)}],
        [{"case": "c1"}] * 2,
        [{"at_s": 1000}, {"at_s": 90_000}],
        [{"probe": "doctor"}] * 2,
        [{"replay_of": "x"}] * 2,
        [{"duration_ms": 5000}] * 2,
        [{}, {"channel": "rescue"}],
        [{}, {"reply": assistant(None, call(arguments='{"host": "db2"}'))}],
        [{"reply": assistant(None, call(arguments="{}"))}] * 2,
    ],
)
def test_a_single_turn_a_suite_a_probe_and_a_client_that_samples_are_never_flagged(sqlite_db, fields):
    record(sqlite_db, [exchange(**{"episode": "e"} | one) for one in fields])
    assert flagged(sqlite_db) == []


def test_it_is_withdrawn_when_the_client_goes_on_with_one_of_its_samples(db):
    record(db, [exchange(episode="e") for _ in range(3)])
    record(db, [exchange(request(user("Is db1 up?"), CALLED, result()), assistant("It is."), episode="e")])
    assert (flagged(db), report(db)["ok"]) == ([], True)


def wrapped(upstream, db, bodies, status):
    upstream.script = lambda peer, seen: peer.say(
        seen, assistant("It is.") if b'"tool"' in seen.body else CALLED
    )
    script = (
        "import os, urllib.request\n"
        f"for body in {list(map(wire.as_bytes, bodies))!r}:\n"
        "    urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', body).read()\n"
        f"raise SystemExit({status})"
    )
    return toolglass.wrap([sys.executable, "-c", script], upstream.url, db=db, witness=False)


def test_a_wrapped_agent_that_fails_on_a_valid_call_is_blamed_for_good(upstream, sqlite_db):
    done = wrapped(upstream, sqlite_db, [request()], 3)
    assert [(one.code, one.blame) for one in done.report.findings] == [("calls_unanswered", "harness")]
    assert "status 3" in done.report.findings[0].evidence
    assert cli("db", "reclassify", "--db", sqlite_db).status == 0
    assert flagged(sqlite_db) == [(1, "harness")]


@pytest.mark.parametrize(
    ("bodies", "status"),
    [
        ([request()], 0),
        ([request()], 130),
        ([request(), request(user("Is db2 up?"))], 1),
        ([request(), request(user("Is db1 up?"), CALLED, result())], 1),
    ],
)
def test_no_other_ending_of_a_wrapped_command_is_flagged(upstream, sqlite_db, bodies, status):
    assert wrapped(upstream, sqlite_db, bodies, status).report.ok
    assert flagged(sqlite_db) == []
