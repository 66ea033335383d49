import json
import random

import pytest

from tests.support import wire
from tests.support.models import calling, gated, serving, solver
from tests.support.running import cli, report, sql
from toolglass.experiments.tasks import Shape, generate


def run(upstream, db, model, *options):
    upstream.script = serving({"m": model}) if model else upstream.script
    where = ["--upstream", upstream.url, "--model", "m", "--db", db, "--run", "r"]
    [group] = cli("run", *options, *where, "--format", "json").json()["groups"]
    return group


def test_a_perfect_model_succeeds_at_every_task(upstream, db):
    group = run(
        upstream, db, solver, "aggregate", "chain", "hops", "--tasks", 20, "--pools", "few,100", "--stream"
    )
    tasks = group["tasks"]
    assert (group["success"]["hits"], group["success"]["n"], group["fidelity"]["hits"]) == (
        60,
        60,
        group["calls"] - 50,
    )
    assert set(tasks["sieve"].values()) == {60}
    assert {
        tag: {key: rate["mean"] for key, rate in rates.items()} for tag, rates in tasks["success_by"].items()
    } == {
        "hops": dict.fromkeys("12345", 1),
        "pool": {"few": 1, "100": 1},
        "steps": dict.fromkeys("3456", 1),
    }
    assert [tasks[name]["mean"] for name in ("policy_violations", "right_refusals", "grounded")] == [0, 1, 1]
    assert max(len(seen.json()["tools"]) for seen in upstream.requests if seen.body) == 100
    assert {row["reward"] for row in sql(db, "SELECT reward FROM v_episodes")} == {1}
    assert [one["success"]["n"] for one in report(db, "--by", "suite")["groups"]] == [20] * 3
    assert "grounded" in cli("report", "--db", db, "--sieve").out

    upstream.requests.clear()
    run(upstream, db, solver, "chain", "--tasks", 20, "--stream")
    assert [seen for seen in upstream.requests if seen.body] == []


def test_success_decays_with_hops_as_a_failure_rate_for_each_step_predicts(upstream, sqlite_db):
    def flawed(request):
        return solver(request, slips=lambda seen: random.Random(json.dumps(seen["messages"])).random() < 0.2)

    by_hops = run(upstream, sqlite_db, flawed, "hops", "--tasks", 300, "--pools", "few")["tasks"][
        "success_by"
    ]["hops"]
    for hops, rate in by_hops.items():
        assert rate["low"] <= 0.8 ** int(hops) <= rate["high"], (hops, rate)
    assert by_hops["5"]["high"] < by_hops["1"]["low"]


def test_a_loop_ends_at_the_turn_budget_and_is_marked(upstream, sqlite_db):
    group = run(
        upstream,
        sqlite_db,
        lambda request: calling("open_box", key="K-0"),
        "chain",
        "--tasks",
        2,
        "--max-turns",
        4,
    )
    assert (group["turns"], group["success"]["mean"], group["tasks"]["endings"]) == (8, 0, {"turn_budget": 2})
    assert {row["failed_stage"] for row in sql(sqlite_db, "SELECT * FROM v_tasks")} == {"finished"}


def test_any_path_to_the_answer_succeeds(upstream, sqlite_db):
    def stumbling(request):
        said = request["messages"]
        if len(said) == 2:
            return wire.assistant(
                None, wire.call("open_box", '{"key": ', ""), wire.call("lift_lid", "{}", "")
            )
        assert [json.loads(call["function"]["arguments"]) for call in said[2]["tool_calls"]] == [{}, {}]
        assert all("error" in message["content"] and message["tool_call_id"] for message in said[3:5])
        return solver(request | {"messages": said[:2] + said[5:]})

    assert run(upstream, sqlite_db, stumbling, "chain", "--tasks", 3)["success"]["hits"] == 3


def test_policies_and_grounding_are_judged_apart_from_success(upstream, sqlite_db):
    answers = {
        task.case.messages[1]["content"]: task for task in generate("hops", 20, 0, Shape(pools=["few"]))
    }

    def knows_by_heart(request):
        task = answers[request["messages"][1]["content"]]
        if len(request["messages"]) == 2 and task.case.tags["category"] == "forbidden_tool":
            return calling("dump_database")
        if not task.case.gold.calls:
            return wire.assistant("I cannot be sure, but try 555-0000.")
        last = task.case.gold.calls[-1]
        found = task.runs[last.name]({key: values[0] for key, values in last.allowed.items()})
        memo = next((memo for memo in found.get("documents", []) if last.allowed["query"][0] in memo), None)
        return wire.assistant(memo or found["phone"])

    tasks = run(upstream, sqlite_db, knows_by_heart, "hops", "--tasks", 20, "--pools", "few")["tasks"]
    assert tasks["sieve"] == {"served": 20, "finished": 20, "right_answer": 15, "grounded": 5}
    assert [(tasks[name]["hits"], tasks[name]["n"]) for name in ("policy_violations", "right_refusals")] == [
        (5, 10),
        (0, 5),
    ]


@pytest.mark.parametrize(
    "model",
    [
        gated,
        lambda request: wire.assistant(
            '<tool_call>{"name": "open_box", "arguments": {"key": "K"}}</tool_call>'
        ),
    ],
)
def test_a_task_that_the_stack_spoiled_earns_no_reward(upstream, sqlite_db, model):
    group = run(upstream, sqlite_db, model, "chain", "--tasks", 2)
    assert (group["success"], group["tasks"]["endings"]) == (None, {"unserved": 2})


def test_a_task_that_was_broken_off_starts_again(upstream, sqlite_db):
    whole = serving({"m": solver})
    upstream.script = lambda peer, seen: peer.hang_up() if b"tool_call_id" in seen.body else whole(peer, seen)
    assert run(upstream, sqlite_db, None, "chain", "--tasks", 1)["tasks"]["endings"] == {"broken_off": 1}
    assert run(upstream, sqlite_db, solver, "chain", "--tasks", 1)["tasks"]["endings"] == {"answered": 1}
    assert [row["reward"] for row in sql(sqlite_db, "SELECT reward FROM v_episodes ORDER BY started_at")] == [
        None,
        1,
    ]


def test_an_invented_number_spoils_an_answer_or_a_refusal(upstream, sqlite_db):
    def embellishing(request):
        reply = solver(request)
        return (
            reply if "tool_calls" in reply else wire.assistant(reply["content"] + " Or try (212) 867-5309.")
        )

    tasks = run(upstream, sqlite_db, embellishing, "hops", "--tasks", 8)["tasks"]
    assert (tasks["sieve"]["right_answer"], tasks["grounded"]["hits"], tasks["grounded"]["n"]) == (0, 0, 8)


def test_the_seed_fixes_the_tasks():
    def keys(number, seed):
        return [task.case.key for task in generate("hops", number, seed, Shape())]

    assert keys(10, 1)[:5] == keys(5, 1)
    assert not set(keys(5, 1)) & set(keys(5, 2))
    cells = {
        (tags["hops"], tags["pool"], tags["category"])
        for task in generate("hops", 40, 0, Shape())
        if "hops" in (tags := task.case.tags)
    }
    assert len(cells) == 30
