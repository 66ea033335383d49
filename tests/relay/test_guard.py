import gzip
import json
import time

import openai
import pytest

from tests.support import wire
from tests.support.models import calling
from tests.support.running import Serve, cli, record, report, sql
from tests.support.suites import write_lines
from toolglass.channels.incoming import Incoming
from toolglass.config.sections import Guard
from toolglass.episodes.guard import by_history, signals_of
from toolglass.relay import guard
from toolglass.relay.refusals import RefusalError
from toolglass_adapters.protocols import CHAT


def history(turns, host=lambda n: "db1", result=lambda n: "down"):
    return [
        wire.user("Go."),
        *(one for n in range(turns) for one in (calling("ping", host=host(n)), wire.result(result(n)))),
    ]


def stopped_at(make):
    decisions = (
        by_history(signals_of(CHAT.read_request({"messages": make(n)}).messages), Guard()) for n in range(600)
    )
    return next(number for number, found in enumerate(decisions) if found.decision == "stop")


@pytest.mark.parametrize(
    ("make", "turns"),
    [
        (history, 5),
        (lambda n: history(n, result=lambda n: f"down at {n}"), 9),
        (lambda n: history(n, host=lambda n: f"db{n % 3}"), 7),
        (lambda n: history(n, host=str, result=lambda n: f'{{"error": "no host {n}"}}'), 8),
        (
            lambda n: [
                wire.user("Go."),
                *[wire.assistant("Action: ping"), wire.user("Observation: down")] * n,
            ],
            5,
        ),
        (lambda n: history(n, host=str, result=lambda n: '{"error": null}'), 200),
        (lambda n: [one for _ in range(n) for one in (*history(1), wire.user("Again."))], 200),
    ],
)
def test_where_each_kind_of_runaway_is_stopped(make, turns):
    assert stopped_at(make) == turns


@pytest.fixture(scope="module")
def guarded(_shared_upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    config = 'version_lookup = false\n[channels.safe]\nbase = "native"\n[guard]\nenforce = ["safe"]\n'
    with Serve(folder / "g.db", folder, "--upstream", _shared_upstream.url, config=config) as serve:
        yield serve


def loop(serve, prefix, turns):
    messages = history(0)
    with openai.OpenAI(base_url=f"{serve.url}{prefix}/v1", api_key="none") as client:
        for _ in range(turns):
            reply = client.chat.completions.create(model="m", messages=messages, tools=wire.TOOLS)
            messages += [reply.choices[0].message.to_dict(), wire.result("down")]


def test_an_enforced_loop_is_stopped_and_counts_against_nobody(guarded, upstream):
    with pytest.raises(openai.BadRequestError, match="it is looping") as raised:
        loop(guarded, "/channel/safe/run/enforced", 600)
    assert (len(upstream.requests), raised.value.code) == (5, "guard_stop")
    assert [row["outcome"] for row in guarded.rows("run = 'enforced'", 6)] == ["valid_call"] * 5 + [
        "proxy_refused"
    ]
    found = report(guarded.db, "--run", "enforced")
    assert (found["groups"][0]["attempts"], found["left_out"]) == (5, {"proxy_refused": 1})


def test_by_default_it_only_records_and_a_person_reviews(guarded, upstream):
    loop(guarded, "/run/watched", 7)
    ids = [row["id"] for row in guarded.rows("run = 'watched'", 7)]

    def decisions():
        rows = {row["exchange_id"]: row for row in sql(guarded.db, "SELECT * FROM v_guard")}
        return [(rows[one]["decision"], rows[one]["correct"]) for one in ids]

    assert [one for one, _ in decisions()] == ["continue"] * 3 + ["review"] * 2 + ["stop"] * 2
    queues = (f"{guarded.admin}/review?{query}" for query in ("run=watched", f"episode_id={ids[0]}"))
    assert [guarded.client.get(url).text.count(">Wrong<") for url in queues] == [1, 2]
    assert guarded.client.post(f"{guarded.admin}/review?id={ids[3]}&correct=0").status_code == 303
    assert (
        guarded.client.post(f"{guarded.admin}/api/reviews/{ids[4][-8:]}", json={"correct": True}).status_code
        == 200
    )
    assert decisions()[3:5] == [("review", 0), ("review", 1)]
    assert ">Wrong<" not in guarded.client.get(guarded.admin + "/review?run=watched").text


def test_a_harness_can_ask(guarded, upstream):
    def asked(body):
        answer = guarded.client.post(
            guarded.admin + "/api/eval",
            content=wire.as_bytes(body),
            headers={"content-type": "application/json"},
        )
        return answer.json().get("decision", answer.status_code)

    assert asked({"outcome": "valid_call"}) == "continue"
    upstream.script = lambda peer, seen: peer.say(seen, calling("pong"))
    whole_id = guarded.chat().headers["x-toolglass-id"]
    assert [asked({"exchange_id": given}) for given in (whole_id, whole_id[-8:])] == ["retry"] * 2
    steps = [
        {"messages": history(5)},
        {"repeats": 4},
        {"outcome": "gated"},
        {"outcome": "rejected", "status": 429},
        {"turns": 200},
    ]
    assert list(map(asked, steps)) == ["stop", "review", "stop", "retry", "stop"]
    bad = [
        b"{",
        b"\xff",
        [],
        {},
        {"outcome": "fine"},
        {"turns": "3"},
        {"turns": -1},
        {"messages": [{}]},
        {"exchange_id": "x", "turns": 1},
    ]
    assert [asked(body) for body in bad] == [422] * len(bad)


@pytest.mark.parametrize(
    "fault", [lambda messages: 1 / 0, lambda messages: time.sleep(0.6) or signals_of(messages)]
)
async def test_traffic_continues_if_the_guard_fails_or_is_slow(monkeypatch, caplog, fault):
    monkeypatch.setattr(guard, "signals_of", fault)
    body = json.dumps(wire.request(*history(9, result=lambda n: "x" * 10**5))).encode()
    await guard.enforce(Guard(), Incoming(CHAT.path, CHAT, body, []))
    assert "went on unchecked" in caplog.text


async def test_the_guard_stops_unpacking_at_its_own_limit(monkeypatch, caplog):
    def packed(messages):
        body = gzip.compress(json.dumps(wire.request(*messages)).encode(), 1)
        return Incoming(CHAT.path, CHAT, body, [("content-encoding", "gzip")])

    monkeypatch.setattr(guard, "_TIMEOUT_S", 60)
    with pytest.raises(RefusalError):
        await guard.enforce(Guard(), packed(history(9)))
    await guard.enforce(Guard(), packed(history(9, result=lambda n: "x" * 2**21)))
    assert "raised UndecodableError" in caplog.text


def test_thresholds_are_tried_on_stored_episodes(db, tmp_path):
    episodes = {
        "good": (history, 4, 1),
        "looping": (history, 20, 0),
        "wrong": (lambda n: history(n, host=str), 6, 0),
    }
    lines = [
        {
            "id": name,
            "messages": [*make(turns), wire.assistant("Done.")],
            "tools": wire.TOOLS,
            "reward": reward,
        }
        for name, (make, turns, reward) in episodes.items()
    ]
    cli("import", write_lines(tmp_path / "t.jsonl", lines), "--db", db)
    [result] = cli("check", "--guard", "--db", db, "--format", "json").json()["checks"]
    assert result["counts"] == {
        "good": 1,
        "good_stopped": 0,
        "bad": 2,
        "bad_let_run": 1,
        "turns": 33,
        "turns_saved": 16,
    }
    strict = cli("check", "--guard", "--threshold", "max_repeats=3", "--db", db)
    assert (strict.status, "(good)" in strict.out) == (1, True)
    assert cli("check", "--guard", "--threshold", "max_loops=3", "--db", db).fails_with("guard.max_loops")
    record("none.db")
    assert cli("check", "--guard", "--db", "none.db").fails_with("no episode has a reward")
