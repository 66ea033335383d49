"""What only the next turn shows, as it is stored."""

import json

import pytest

from tests.support.running import cli, record, report, sql
from tests.support.wire import TOOLS, assistant, call, completion, error, exchange, request, result, user
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.recorder.reclassify import reclassify

SYSTEM, TASK = {"role": "system", "content": "Be careful. " * 400}, user("Are db1 and db2 up?")
ONE, TWO = call(call_id="a"), call(arguments='{"host": "db2", "tries": 2}', call_id="b")
BOTH = assistant(None, ONE, TWO)
RESULTS = (result("up", "a"), result("Error: no route to db2", "b"))


def answer(message, tokens, cached=None):
    body = completion(message, usage=(tokens, 20))
    if cached is not None:
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    return body


def turns(*replayed, made=BOTH, start=(SYSTEM, TASK), cached=None, label="e", **fields):
    first = exchange(request(SYSTEM, TASK), answer(made, 3000), episode=label)
    asked = request(*start, *(replayed or (BOTH, *RESULTS)), **fields)
    return first, exchange(asked, answer(assistant("One is."), 3100, cached), episode=label)


def second(db):
    row = sql(db, "SELECT id, blame, reason, fix FROM v_exchanges ORDER BY started_at DESC")[0]
    flags = sql(db, f"SELECT flag, detail FROM v_flags WHERE exchange_id = '{row['id']}'")
    return row | {"flags": {one["flag"]: one["detail"] for one in flags}}


def results(db):
    return [row["result"] for row in sql(db, "SELECT result FROM v_calls ORDER BY exchange_id, position")]


@pytest.mark.parametrize("label", ["e", None])
@pytest.mark.parametrize("order", ["together", "in turn", "newest first"])
def test_the_next_turn_tells_what_became_of_each_call(db, label, order):
    first, then = turns(BOTH, *reversed(RESULTS), label=label)
    batches = {"together": [[first, then]], "in turn": [[first], [then]], "newest first": [[then], [first]]}
    record(db, *batches[order])
    assert (results(db), second(db)["flags"]) == (["ok", "error"], {})


def test_results_are_found_when_the_harness_makes_its_own_ids(sqlite_db):
    renamed = assistant(None, ONE | {"id": "x"}, TWO | {"id": "y"})
    record(sqlite_db, turns(renamed, result("Error: down", "x"), result("up", "y")))
    assert (results(sqlite_db), second(sqlite_db)["flags"]) == (["error", "ok"], {})


def test_a_side_request_under_the_same_label_answers_nothing(sqlite_db):
    side = request(user("Name this chat"), assistant(None, call(call_id="z")), result("up", "z"))
    record(sqlite_db, [turns()[0], exchange(side, assistant("Hosts"), episode="e")])
    assert (results(sqlite_db), second(sqlite_db)["flags"]) == ([None, None], {})


@pytest.mark.parametrize(
    ("replayed", "evidence", "blame"),
    [
        (
            (assistant(None, ONE), RESULTS[0]),
            "call 2 of the 2 that the model made is not sent back",
            "harness",
        ),
        (
            (assistant(None, ONE, call(arguments="{}", call_id="b")), *RESULTS),
            "without its arguments",
            "harness",
        ),
        (
            (assistant(None, ONE, call(arguments='{"host": "DB2"}', call_id="b")), *RESULTS),
            "other arguments",
            None,
        ),
        ((assistant("Well."), user("Never mind.")), "is not sent back", None),
    ],
)
def test_a_call_that_is_not_sent_back_as_it_was(sqlite_db, replayed, evidence, blame):
    record(sqlite_db, turns(*replayed))
    found = second(sqlite_db)
    assert (list(found["flags"]), found["blame"]) == (["history_lost"], blame)
    assert evidence in found["reason"]
    assert "every call as it came" in found["fix"]


@pytest.mark.parametrize(
    "pair",
    [
        turns(
            assistant(None, ONE, call(arguments='{"tries":"2","host":"db2","v":4}', call_id="b")), *RESULTS
        ),
        turns(assistant("I called ping twice."), user("up, down")),
        turns(assistant(None, ONE), RESULTS[0], made=assistant(None, ONE, call(arguments="{", call_id="b"))),
        turns(start=(SYSTEM, user("Two hosts.")), cached=0, tools=TOOLS[::-1]),
        turns(cached=0, tools=[]),
        turns(cached=0),
        turns(cached=2990, tools=TOOLS[::-1]),
    ],
    ids=[
        "retyped",
        "written out",
        "broken call dropped",
        "compacted",
        "summarised",
        "evicted",
        "cheap change",
    ],
)
def test_what_a_harness_may_do(sqlite_db, pair):
    record(sqlite_db, pair)
    assert second(sqlite_db)["flags"] == {}


@pytest.mark.parametrize(
    ("changed", "evidence"),
    [
        ({"tools": TOOLS[::-1], "cached": 4}, "another order, and 2,996 tokens"),
        ({"tools": TOOLS[:1], "cached": 4}, "the list of tools changed"),
        (
            {"start": (SYSTEM | {"content": "12:01 " + SYSTEM["content"]}, TASK)},
            "system prompt changed, which can",
        ),
        (
            {"start": (SYSTEM, user("Are db1 and db2 up? 12:01")), "cached": 1000},
            "an earlier message changed",
        ),
    ],
)
def test_a_changed_prefix_is_a_finding_with_its_cost(sqlite_db, changed, evidence):
    record(sqlite_db, turns(**changed))
    found = second(sqlite_db)
    assert (evidence in found["flags"]["cache_missed"], found["blame"]) == (True, None)
    [finding] = report(sqlite_db)["findings"]
    assert (finding["code"], finding["blame"], finding["fix"]) == ("cache_missed", "harness", found["fix"])


@pytest.mark.parametrize(
    ("replayed", "flags"),
    [({}, ["reasoning_dropped"]), ({"reasoning": "Both."}, []), ({"content": "<think>Both.</think>"}, [])],
)
def test_reasoning_goes_back_with_its_calls(sqlite_db, replayed, flags):
    record(sqlite_db, turns(BOTH | replayed, *RESULTS, made=BOTH | {"reasoning_content": "Both."}))
    assert list(second(sqlite_db)["flags"]) == flags


def test_a_retry_is_compared_with_the_turn_before_and_not_with_its_first_attempt(sqlite_db):
    first, then = turns(assistant(None, ONE), RESULTS[0])
    failed = exchange(then.request_body, error("overloaded"), 503, episode="e")
    again = exchange(then.request_body, then.response_body, episode="e")
    record(sqlite_db, [first], [failed], [again])
    assert second(sqlite_db)["blame"] == "harness"


def test_judging_again_keeps_what_the_next_turn_showed(db):
    first, then = turns(assistant(None, ONE), RESULTS[0])
    record(db, [first, then])
    before = second(db)
    for ids in ([first.id], [first.id, then.id]):
        with migrated(Settings(db=str(db))) as database:
            reclassify(database, ids)
        assert (results(db), second(db)) == (["ok", None], before)


def test_an_invalid_call_that_the_harness_accepted_is_noted(sqlite_db):
    loose = assistant(None, call(arguments='{"host": "db1", "tries": "2"}'))
    first, then = turns(loose, result(), made=loose)
    record(sqlite_db, [first, then])
    assert "The harness accepted it all the same." in report(sqlite_db)["findings"][0]["message"]
    assert "accepted the call all the same" in cli("show", first.id, "--db", sqlite_db).out


def test_show_lays_out_what_changed(sqlite_db):
    late = SYSTEM | {"content": SYSTEM["content"] + "It is 12:01."}
    record(sqlite_db, turns(assistant(None, ONE), RESULTS[0], start=(late, TASK), tools=TOOLS[::-1], seed=1))
    changes = json.loads(cli("show", "last", "--db", sqlite_db, "--format", "json").out)["changes"]
    assert changes[:3] == ["+ seed: 1", "- tools: ping, uptime", "+ tools: uptime, ping"]
    assert changes[-1] == '- assistant calls ping {"host":"db2","tries":2}'
    assert "It is 12:01." in cli("show", "last", "--db", sqlite_db).out.partition("since the turn before")[2]
