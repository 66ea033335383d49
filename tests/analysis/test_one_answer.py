"""The headline, `Report.ok`, `delivered`, `check` and `assert_ok()` count the same turns as failed."""

import json
import lzma
import re

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.stack import tagged
from tests.support.wire import assistant, call, completion, exchange, request, user
from toolglass_adapters.model.observation import Observation

RECORDINGS = [*sorted(wire.DATA.glob("*.jsonl")), *sorted(wire.DATA.glob("known-faults/*"))]


def failures_by_each(handle, run):
    answer = handle.report(run=run)
    in_headline = re.search(
        r": (?:all )?([\d,]+|the only|both) (?:of [\d,]+ )?turns? failed", answer.summary.headline
    )
    rates = [rate for group in answer.groups if (rate := group.rates["delivered"])]
    gates = handle.check(run=run, at_least={"delivered": 0.5}).checks
    return answer.ok, {
        int(in_headline[1].replace("the only", "1").replace("both", "2").replace(",", ""))
        if in_headline
        else 0,
        sum(rate.n - rate.hits for rate in rates),
        sum(gate.counts["failed"] for gate in gates if gate.counts),
        sum(finding.turns_lost for finding in answer.findings),
    }


def with_a_run_for_each_episode(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as lines:
        for number, one in enumerate(map(json.loads, lines)):
            yield one | {"run": one.get("episode") or f"{one.get('id')}-{number}".replace("/", "-")}


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_they_agree_on_every_recording(path, sqlite_db, tmp_path):
    (tmp_path / "in.jsonl").write_text(
        "".join(json.dumps(one) + "\n" for one in with_a_run_for_each_episode(path))
    )
    assert cli("import", tmp_path / "in.jsonl", "--db", sqlite_db).status == 0
    # Runs with the same turns would only repeat each other.
    query = """
        SELECT t.run, t.failed, t.outcome, t.is_turn, t.in_delivered, t.hit_delivered, e.blame, e.repaired,
               e.basis, (SELECT group_concat(flag) FROM v_flags f WHERE f.exchange_id = e.id) AS flags
        FROM v_turns t JOIN v_exchanges e ON e.id = t.exchange_id
    """
    runs = {}
    for row in sql(sqlite_db, query):
        runs.setdefault(row.pop("run"), []).append(row)
    handle = toolglass.open(sqlite_db)
    for run, rows in {str(rows): (run, rows) for run, rows in runs.items()}.values():
        failed = sum(row["failed"] for row in rows)
        assert sum(row["in_delivered"] - row["hit_delivered"] for row in rows) == failed
        assert failures_by_each(handle, run) == (not failed, {failed}), run
    total = sum(row["failed"] for rows in runs.values() for row in rows)
    assert failures_by_each(handle, None) == (False, {total})
    with (
        toolglass.serve("http://127.0.0.1:9", db=sqlite_db) as proxy,
        pytest.raises(AssertionError) as raised,
    ):
        proxy.assert_ok()
    assert f" {total:,} of " in str(raised.value).partition("failed")[0]


def rounded(number, **fields):
    said = Observation("generation", 0, text=tagged("ping", host="db1", tries=72057594037927941))
    arrived = assistant(None, call(arguments='{"host": "db1", "tries": 72057594037927940}'))
    return exchange(request(user(f"Ping {number}")), arrived, observations=[said], **fields)


def test_a_changed_value_is_a_miss_and_its_fix_offers_a_string_and_a_plain_url(sqlite_db):
    base_url = "http://127.0.0.1:8400/run/r/case/c7/episode/e7"
    record(sqlite_db, [rounded(number, base_url=base_url) for number in range(2)])
    assert cli("check", "--db", sqlite_db, "--min", "delivered=0.9").status == 1
    fix = report(sqlite_db)["summary"]["fix"]
    assert ("ping.tries a string" in fix, "`http://127.0.0.1:8400/run/r/channel/auto/v1`" in fix) == (
        True,
        True,
    )


def test_compare_says_how_often_a_fault_reached_the_harness(sqlite_db):
    after = [exchange(request(user(f"Ping {number}")), run="after") for number in range(2)]
    record(sqlite_db, [rounded(number, run="before") for number in range(2)] + after)
    said = " ".join(cli("compare", "before", "after", "--db", sqlite_db).out.split())
    assert "a fault reached the harness in 2 of 2 turns in A, and in 0 of 2 in B: call_altered" in said


@pytest.mark.parametrize("hidden", [assistant(None, call()), assistant(""), assistant("Let me")])
def test_a_cut_that_the_stack_hides_scores_no_better_than_one_that_it_admits(sqlite_db, hidden):
    cut = completion(assistant(None, call(arguments='{"ho')), "length")
    replies = {"hides": completion(hidden), "admits": cut}
    record(sqlite_db, [exchange(request(max_tokens=20), reply, run=run) for run, reply in replies.items()])
    groups = report(sqlite_db, "--by", "run")["groups"]
    assert {
        (group[rate]["hits"], group[rate]["n"]) for group in groups for rate in ("fidelity", "delivered")
    } == {(0, 1)}


def test_prose_that_cannot_be_judged_decides_no_comparison_and_fails_no_gate(sqlite_db):
    def run(name, prose):
        replies = [assistant("Which host?") if n < prose else None for n in range(60)]
        return [exchange(request(user(f"{name} {n}")), reply, run=name) for n, reply in enumerate(replies)]

    record(sqlite_db, run("chatty", 30) + run("suite", 0))
    handle = toolglass.open(sqlite_db)
    assert {
        handle.compare("chatty", "suite", rate=rate).verdict for rate in ("delivered", "fidelity")
    }.isdisjoint({"better", "worse"})
    assert handle.check(run="chatty", at_least={"delivered": 0.8}).status == "passed"
    assert handle.check(run="chatty", at_least={"fidelity": 0.8}).status == "inconclusive"


def test_wrong_answers_are_findings_by_model_and_tool(sqlite_db, tmp_path):
    gold = {"ping": {"host": "db2"}, "uptime": {}}
    cases = [
        {
            "id": f"{name}{n}",
            "messages": [user(f"{name} {n}")],
            "tools": wire.TOOLS,
            "gold": {"calls": [{"name": name, "arguments": arguments}]},
        }
        for name, arguments in gold.items()
        for n in range(3)
    ]
    (tmp_path / "suite.jsonl").write_text("".join(json.dumps(one) + "\n" for one in cases))
    replies = {"ping": assistant(None, call()), "uptime": assistant(None, call("uptime", "{}"))}
    record(
        sqlite_db,
        [exchange(request(*one["messages"]), replies[one["id"][:-1]], case=one["id"]) for one in cases],
    )
    assert cli("label", tmp_path / "suite.jsonl", "--db", sqlite_db).status == 0
    [finding] = report(sqlite_db)["findings"]
    assert [finding[key] for key in ("code", "blame", "model", "tool", "count", "total")] == [
        "wrong_answer",
        "model",
        "m",
        "ping",
        3,
        3,
    ]
    assert "db2" in cli("show", finding["example_id"], "--db", sqlite_db).out
    assert cli("report", "--db", sqlite_db, "--format", "html").status == 0
