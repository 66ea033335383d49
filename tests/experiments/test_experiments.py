"""`explain` changes one thing at a time, on a server that reveals nothing."""

import json
import random
import re

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli, report
from tests.support.stack import Stack, tagged
from tests.support.unknown_server import generations, recorded, server
from tests.support.wire import assistant, call, request, result, tool, user

TRACE = tool(
    "trace",
    "Trace a route",
    to={"type": "string", "format": "hostname"},
    hops={"type": "integer", "maximum": 30},
)
HISTORY = [
    user("Hello"),
    assistant("Hi."),
    user("Is db2 up?"),
    assistant(None, call()),
    result("odd"),
    user("And db1?"),
]
AGENT = request(*HISTORY, tools=[*wire.TOOLS, TRACE], stream=True, store=False, user="u1")
ON_RESPONSES = {
    "model": "m",
    "input": "Is db1 up?",
    "tools": [{"type": "function", **wire.TOOLS[0]["function"]}],
}


def refusing(text):
    return lambda _path, body: "No." if text in json.dumps(body) else None


@pytest.mark.parametrize(
    ("fault", "asked", "blame", "fix"),
    [
        (refusing('"format"'), AGENT, "stack", "leave out `format` in the schema of trace."),
        (refusing('"store"'), AGENT, "undetermined", "leave out the field `store`."),
        (refusing('"uptime"'), AGENT, "undetermined", "leave out the tool uptime."),
        (refusing("odd"), AGENT, "undetermined", "leave out messages 4 to 5."),
        (lambda _path, body: "" if body.get("stream") else None, AGENT, "stack", "Turn off streaming"),
        (
            lambda path, _body: "No." if "responses" in path else None,
            ON_RESPONSES,
            "stack",
            "`--channel chat`",
        ),
    ],
)
def test_it_names_what_made_the_difference_and_the_report_has_the_tested_fix(
    upstream, sqlite_db, fault, asked, blame, fix
):
    recorded(upstream, sqlite_db, server(fault), asked, "/v1/responses" if "input" in asked else wire.CHAT)
    ran = cli("explain", "last", "--db", sqlite_db)
    assert len(generations(upstream)) <= int(re.search(r"at most (\d+) requests", ran.err)[1])
    assert re.search(r"\ncause .*the fault came in 0 of \d.*\nfix +Tested: ", re.sub(r"\n +", " ", ran.out))
    assert cli("db", "reclassify", "--db", sqlite_db).status == 0
    [finding] = report(sqlite_db)["findings"]
    assert (finding["blame"], fix in finding["fix"], "toolglass explain" in finding["fix"]) == (
        blame,
        True,
        False,
    )


def test_a_repair_of_a_changed_value_is_tested_against_what_the_model_wrote(upstream, sqlite_db):
    rounding = Stack("ollama", "rounds", model=lambda _: tagged("ping", host="db1", tries=2**53 + 1))
    recorded(upstream, sqlite_db, rounding, request(temperature=0))
    [found] = toolglass.open(sqlite_db).explain("last")
    assert (found.after.row["blame"], "`--channel auto`" in found.tested_fix) == ("stack", True)


def sampling(streamed_share, whole_share, seed):
    chance = random.Random(seed)
    return lambda _path, body: (
        "" if chance.random() < (streamed_share if body.get("stream") else whole_share) else None
    )


def explained(upstream, db, fault, **options):
    recorded(upstream, db, server(lambda *_: ""), AGENT | {"temperature": 0.8})
    upstream.script = server(fault)
    [found] = toolglass.open(db).explain("last", **options)
    return found


def test_under_sampling_it_repeats_until_the_test_decides(upstream, sqlite_db):
    found = explained(upstream, sqlite_db, sampling(0.6, 0, seed=1))
    assert (found.after.row["blame"], found.after.row["basis"]) == ("stack", "experiments")
    assert re.search(
        r"Without streaming, the fault came in 0 of (\d\d) tries, against 8 of \1 ", found.after.row["reason"]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_that_comes_by_chance_accuses_nobody(upstream, sqlite_db, seed):
    found = explained(upstream, sqlite_db, sampling(0.4, 0.4, seed))
    assert (found.after.row["blame"], found.tested_fix) == ("undetermined", None)


def test_a_spent_budget_decides_nothing_and_keeps_the_counts(upstream, sqlite_db):
    found = explained(upstream, sqlite_db, sampling(1, 0, seed=1), budget=12)
    assert (len(generations(upstream)), found.after.row["blame"]) == (12, "undetermined")
    assert found.evidence[-1].summary.endswith("That decides nothing.")


@pytest.mark.parametrize(
    ("fields", "refused"),
    [
        ({"tools": [tool("ping", host={"type": "string", "pattern": "(["})]}, "pattern"),
        ({"tools": [tool("ping", host={"$ref": "#/$defs/Missing"})]}, "$ref"),
        ({"stream": True, "stream_options": {"include_usage": "please"}}, "please"),
    ],
)
def test_a_server_that_refuses_an_invalid_request_is_not_accused(upstream, sqlite_db, fields, refused):
    refuses = server(lambda _path, body: "No." if refused in json.dumps(body) else None)
    recorded(upstream, sqlite_db, refuses, request(**fields))
    [found] = toolglass.open(sqlite_db).explain("last")
    assert (found.after.row["blame"], "leave out" in found.tested_fix) == ("undetermined", True)
