import httpx
import pytest

from tests.support import wire
from tests.support.apis import EveryApi, is_generation
from tests.support.running import cli, record, report, sql
from tests.support.stack import Stack, tagged
from tests.support.suites import case, write_lines
from tests.support.upstream import unused_port

LIMITED = wire.tool("ping", "Check that a host answers", tries={"type": "integer", "maximum": 5})
HISTORY = [wire.user("Is db1 up?"), wire.assistant(None, wire.call()), wire.result("three packets lost")]


def says(text):
    return lambda prompt: text


def recorded(upstream, db, stack, *messages, **fields):
    """Sends one request as a harness would, and stores it."""
    upstream.script = stack
    request = wire.request(*messages, **{"temperature": 0, **fields})
    reply = httpx.post(upstream.url + wire.CHAT, json=request, trust_env=False)
    exchange = wire.exchange(request, reply.content, reply.status_code, upstream_url=upstream.url, run="r")
    record(db, [exchange])
    return exchange


def explained(db, *options):
    return cli("explain", *(options or ["last"]), "--db", db, "--format", "json").json()


def ends_with(ran, words):
    """One line that names the cause, after any that says how many requests may be sent."""
    lines = [line for line in ran.err.splitlines() if not line.startswith("Sending at most")]
    return ran.status == 2 and len(lines) == 1 and words in lines[0]


def flags(found):
    return [flag["flag"] for flag in found["flags"]]


def test_a_swallowed_call_is_spelled_out_and_kept(upstream, db):
    exchange = recorded(
        upstream, db, Stack("ollama", "swallows", model=says(tagged("reboot", host="\x1b[2J")))
    )
    before = report(db)["groups"]
    ran = cli("explain", exchange.id[-8:], "--db", db)
    assert '{"name": "reboot"' in ran.out
    assert "fresh sample" in ran.out
    [row] = sql(db, f"SELECT blame, reason FROM v_exchanges WHERE id = '{exchange.id}'")
    assert row["blame"] == "model"
    assert "no tool named 'reboot'" in row["reason"]
    evidence = f"SELECT * FROM v_evidence WHERE exchange_id = '{exchange.id}' ORDER BY position"
    assert [(one["kind"], one["fresh"]) for one in sql(db, evidence)] == [
        ("prompt", 0),
        ("sample", 1),
        ("raw", 1),
    ]
    assert '{"name": "reboot"' in cli("show", exchange.id, "--db", db).out
    [group], [earlier] = report(db)["groups"], before
    assert (earlier["fidelity"], group["fidelity"]["hits"], group["fidelity"]["n"]) == (None, 0, 1)
    assert [group[key] for key in ("turns", "outcomes", "delivered")] == [
        earlier[key] for key in ("turns", "outcomes", "delivered")
    ]
    assert (group["witnessed"], group["blames"]) == (1, {"model": {"empty": 1}})


@pytest.mark.parametrize(
    ("stack", "fields", "flag", "blame"),
    [
        (Stack("llama.cpp", "grammar", model=says(tagged("pong", host="a"))), {}, "grammar_forced", "stack"),
        (Stack("ollama", "mangles", model=says(tagged("ping", host="a"))), {}, "call_altered", "stack"),
        (Stack("ollama", model=says(tagged("ping", host=7))), {}, None, "model"),
        (
            Stack("ollama", "no_logprobs", model=says(tagged("ping", host=7))),
            {"temperature": 1},
            None,
            "model",
        ),
        (Stack("ollama", "parse_error", model=says(tagged("ping", host="a"))), {}, None, "stack"),
        (
            Stack("ollama", "parse_error", model=says("<tool_call>{broken}" + "</tool_call >")),
            {},
            None,
            "model",
        ),
        (
            Stack("ollama", "parse_error", model=says(tagged("ping", host="a"))),
            {"temperature": 1},
            None,
            "stack",
        ),
        (
            Stack("ollama", "strips", model=says(tagged("ping", tries=9))),
            {"tools": [LIMITED]},
            "schema_stripped",
            "stack",
        ),
        (Stack("ollama", model=says(tagged("ping", tries=9))), {"tools": [LIMITED]}, None, "model"),
        (
            Stack("ollama", "drops_results", model=says("Up.")),
            {"messages": HISTORY},
            "prompt_truncated",
            "stack",
        ),
        (Stack("ollama", "drops_tools", "no_usage", model=says("Up.")), {}, "tools_dropped", "stack"),
        (Stack(None, "drops_tools", model=says("Up.")), {"stream": True}, "tools_dropped", "stack"),
        (
            Stack(None, "no_stream_parser", model=says(tagged("ping", host="a"))),
            {"stream": True},
            "stream_mismatch",
            "stack",
        ),
        (Stack("ollama", model=says(tagged("ping", host="a"))), {"messages": HISTORY}, None, None),
    ],
)
def test_evidence_settles_the_verdict_and_survives_reclassifying(
    upstream, sqlite_db, stack, fields, flag, blame
):
    recorded(upstream, sqlite_db, stack, **fields)
    found = explained(sqlite_db)
    assert found["before"]["flags"] == []
    assert (flags(found), found["blame"]) == ([flag] * bool(flag), blame)
    cli("db", "reclassify", "--db", sqlite_db)
    cli("export", "--db", sqlite_db, "--output", "all.jsonl")
    cli("import", "all.jsonl", "--db", "copy.db")
    for db in (sqlite_db, "copy.db"):
        shown = cli("show", found["id"], "--db", db, "--format", "json").json()
        assert (flags(shown), shown["blame"], shown["evidence"]) == (flags(found), blame, found["evidence"])
    assert report("copy.db")["groups"] == report(sqlite_db)["groups"]


def test_prose_is_the_models_fault_once_it_is_known_to_have_seen_the_tools(upstream, sqlite_db, tmp_path):
    recorded(upstream, sqlite_db, Stack("ollama", model=says("Surely.")), stream=True)
    cli("label", write_lines(tmp_path / "s.jsonl", [case("c", "Is db1 up?", "db1")]), "--db", sqlite_db)
    found = explained(sqlite_db)
    assert (found["before"]["blame"], found["blame"]) == ("undetermined", "model")


@pytest.mark.parametrize("change", ["template", "version"])
def test_a_stack_that_has_changed_settles_nothing(upstream, sqlite_db, change):
    stack = Stack("llama.cpp", model=says(tagged("ping", tries=9)))
    recorded(upstream, sqlite_db, stack, tools=[LIMITED])
    if change == "template":
        stack.faults.add("strips")
    else:
        stack.version = "b2-abcdef0"
    found = explained(sqlite_db)
    assert (found["blame"], flags(found)) == ("undetermined", [])
    assert "does not count for the verdict" in found["notes"][-1]


def test_a_busy_stack_leaves_earlier_evidence_alone(upstream, sqlite_db):
    recorded(upstream, sqlite_db, Stack("ollama", "mangles", model=says(tagged("ping", host="a"))))
    assert explained(sqlite_db)["blame"] == "stack"
    upstream.script = lambda peer, seen: peer.reply(wire.error("Loading model"), 503)
    assert ends_with(cli("explain", "last", "--db", sqlite_db), "Loading model")
    assert cli("show", "last", "--db", sqlite_db, "--format", "json").json()["blame"] == "stack"


def test_another_protocol_is_asked_on_its_own_api_first(upstream, sqlite_db):
    record(sqlite_db, [wire.recorded("ollama-responses-cutoff")])
    upstream.script = EveryApi(tagged("get_tide", harbour="Oban"))
    found = explained(sqlite_db, "last", "--upstream", upstream.url)
    assert next(seen.target for seen in upstream.requests if is_generation(seen)) == "/v1/responses"
    assert not any(one["applies"] for one in found["evidence"])


def test_a_sample_of_a_run_covers_each_kind_of_failure(upstream, db):
    for text in [tagged("ping", host=7)] * 3 + [tagged("pong"), tagged("ping", host="a")]:
        recorded(upstream, db, Stack("ollama", model=says(text)))
    first = explained(db, "--run", "r", "--sample", 2)
    assert sorted(one["outcome"] for one in first) == ["invalid_arguments", "unknown_tool"]
    assert len({one["id"] for one in first + explained(db, "--run", "r", "--sample", 2)}) == 4


def test_bad_input_is_one_line(upstream, sqlite_db):
    dead = f"http://127.0.0.1:{unused_port()}"
    kinds = {
        "connection was refused": wire.exchange(upstream_url=dead),
        "give it as --upstream": wire.exchange(upstream_url="http://stack.invalid"),
        "does not say where": wire.exchange(),
        "body_state is none": wire.exchange(oversize=True),
        "not a request to a model": wire.exchange(path="/v1/models"),
        "no model 'missing'": wire.exchange(wire.request(model="missing"), upstream_url=upstream.url),
    }
    upstream.script = Stack("ollama")
    record(sqlite_db, list(kinds.values()))
    for words, exchange in kinds.items():
        for command in ("explain", "repro"):
            assert ends_with(cli(command, exchange.id, "--db", sqlite_db), words), words
    assert cli("explain", "nothing", "--db", sqlite_db).fails_with("no exchange")
    assert cli("explain", "--run", "none", "--db", sqlite_db).fails_with("matches no exchange")
    assert (
        sql(sqlite_db, "SELECT * FROM v_evidence JOIN v_exchanges ON id = exchange_id WHERE probe IS NULL")
        == []
    )
