"""Rates and verdicts say no more than the traffic shows."""

import json
from math import comb
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.suites import case, write_lines
from tests.support.wire import assistant, exchange


def test_repeats_of_a_case_are_one_unit_in_every_rate(db):
    record(db, [exchange(case=f"c{n}") for n in range(4) for _ in range(10)])
    [group] = report(db)["groups"]
    rate = group["delivered"]
    assert (group["episodes"], rate["episodes"], rate["n"], round(rate["low"], 3)) == (40, 4, 40, 0.398)
    assert cli("check", "--db", db, "--min", "delivered=90%").status == 3


def test_views_of_a_case_and_replays_of_an_episode_are_one_unit(sqlite_db):
    views = [case(f"c{n}", "x", "db1", tags={"pair": "c"}) for n in range(3)]
    record(sqlite_db, [original := exchange(), *(exchange(case=one["id"], run="views") for one in views)])
    record(sqlite_db, [exchange(run="again", replay_of=original.id) for _ in range(3)])
    assert cli("label", write_lines(Path("s.jsonl"), views), "--db", sqlite_db).status == 0
    for run in ("views", "again"):
        assert report(sqlite_db, "--run", run)["groups"][0]["delivered"]["episodes"] == 1


def test_intervals_cover_the_true_rate_with_repeated_deterministic_cases(sqlite_db):
    """Ten cases, five repeats and a true rate of 85%. Each number of good cases is weighed by its chance."""
    for good in range(11):
        replies = [None if n < good else assistant("") for n in range(10)] * 5
        record(
            sqlite_db,
            [exchange(reply=one, run=str(good), case=f"c{n % 10}") for n, one in enumerate(replies)],
        )
    rates = {int(group["run"]): group["delivered"] for group in report(sqlite_db, "--by", "run")["groups"]}
    covering = (good for good, rate in rates.items() if rate["low"] <= 0.85 <= rate["high"])
    assert sum(comb(10, good) * 0.85**good * 0.15 ** (10 - good) for good in covering) == pytest.approx(
        0.99, abs=0.001
    )


def test_a_request_with_nan_is_read_and_one_that_is_missing_is_not_judged(sqlite_db):
    record(
        sqlite_db,
        [
            exchange(wire.request(temperature=float("nan"))),
            exchange(b""),
            exchange(b"{", wire.error("Bad JSON"), 400),
        ],
    )
    reply = {"status": 200, "content": {"text": json.dumps(wire.completion(assistant(None, wire.call())))}}
    entry = {"request": {"method": "POST", "url": f"http://h{wire.CHAT}"}, "response": reply}
    cli("import", write_lines(Path("a.har"), [{"log": {"entries": [entry]}}]), "--db", sqlite_db)
    outcomes = [
        row["outcome"] for row in sql(sqlite_db, "SELECT outcome FROM v_exchanges ORDER BY started_at")
    ]
    assert outcomes == ["valid_call", "passthrough", "rejected", "passthrough"]


@pytest.mark.parametrize(
    "said", [b"404 page not found", {"detail": "Not Found"}, wire.error("File Not Found")]
)
def test_a_base_url_without_v1_is_a_finding_and_in_no_rate(db, said):
    record(db, [exchange(reply=said, status=404, path="/chat/completions")])
    assert cli("report", "--db", db).out.startswith("No request that offered tools reached a model.")
    record(db, [exchange()])
    found = report(db)
    assert ([group["delivered"]["n"] for group in found["groups"]], found["left_out"]) == (
        [1],
        {"wrong_path": 1},
    )
    [finding] = found["findings"]
    assert (finding["blame"], "ends in `/v1`" in finding["fix"]) == ("harness", True)
