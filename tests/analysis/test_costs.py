"""Where the time and the context went: the columns, `v_tools`, and the report's sentences."""

import json
from hashlib import sha256

import httpx
import pytest

import toolglass
from tests.support import wire, witnessed
from tests.support.running import cli, record, report, sql
from tests.support.wire import TOOLS, assistant, call, completion, exchange, request, result, tool, user
from toolglass.config.sections import Privacy

MANUAL = tool(
    "manual", "Read a page of the manual, by its title or its number. " * 120, page={"type": "string"}
)


def session(system, cached, tools=TOOLS):
    """Four turns of 3,000 tokens and more, which the server reads at 1,000 a second."""
    history = [user("Is db1 up?")]
    for number in range(4):
        tokens, made = (
            3000 + 100 * number,
            assistant(None, call(arguments=f'{{"host": "db{number}"}}', call_id=f"c{number}")),
        )
        kept = cached(tokens - 100) if number else 0
        timings = {"cache_n": kept, "prompt_n": tokens - kept, "prompt_ms": tokens - kept, "predicted_n": 9}
        asked = request({"role": "system", "content": system(number)}, *history, tools=tools)
        yield exchange(asked, completion(made, usage=None, timings=timings), episode="e", duration_ms=4000)
        history += [made, result("up", f"c{number}")]


def details(db):
    return " ".join(report(db)["summary"]["details"])


def test_the_report_says_how_much_was_read_again_and_why(db):
    record(db, session(lambda number: f"It is 12:0{number}.", lambda _: 10))
    rows = sql(db, "SELECT cached_tokens, reread_tokens, prefill_ms FROM v_exchanges ORDER BY started_at")
    assert [tuple(row.values()) for row in rows[:2]] == [(0, None, 3000), (10, 2990, 3090)]
    assert (
        "In 4 requests, the server read 12,570 prompt tokens, and had read 9,270 of them the turn before, "
        "which cost about 9.3 of 16.0 seconds. Mostly, the system prompt changed."
    ) in details(db)


def test_a_cache_that_the_server_lost_is_not_laid_on_the_harness(sqlite_db):
    record(sqlite_db, session(lambda _: "Be brief.", lambda _: 0))
    assert ("the server lost its cache" in details(sqlite_db), report(sqlite_db)["findings"]) == (True, [])


def test_it_says_nothing_where_it_does_not_matter(sqlite_db):
    record(sqlite_db, session(lambda _: "Be brief.", lambda before: before))
    assert details(sqlite_db) == ""
    assert report(sqlite_db)["costs"]["rereading"]["reread_tokens"] == 0


def test_the_report_names_the_costly_tools_that_were_never_called(db):
    record(db, session(lambda _: "Be brief.", lambda before: before, [*TOOLS, MANUAL]))
    assert "never called 2 of its 3 tools" in details(db)
    assert list(report(db)["costs"]["unused_tools"]["tokens"]) == ["manual", "uptime"]


def tools_of(db):
    rows = sql(
        db,
        'SELECT name, "schema" FROM v_tools WHERE toolset IN (SELECT toolset FROM v_exchanges) ORDER BY name',
    )
    assert len(rows) == sql(db, "SELECT count(*) AS n FROM v_tools")[0]["n"]
    return [(row["name"], row["schema"] and json.loads(row["schema"])) for row in rows]


def test_each_list_of_tools_is_stored_once_and_goes_with_its_exchanges(db):
    whole = [(one["function"]["name"], one["function"]["parameters"]) for one in TOOLS]
    record(db, [exchange(), exchange(request(tools=[]))], [exchange()])
    assert tools_of(db) == whole
    assert cli("db", "prune", "--db", db, "--bodies", "1s").status == 0
    assert tools_of(db) == [("ping", None), ("uptime", None)]
    record(db, [exchange()])
    assert tools_of(db) == whole
    assert cli("db", "prune", "--db", db, "--verdicts", "1s").status == 0
    assert tools_of(db) == []


@pytest.mark.parametrize("privacy", [Privacy(metadata_only=True), Privacy(patterns=["hunter2"])])
def test_a_schema_is_as_private_as_a_body(sqlite_db, privacy):
    record(sqlite_db, [exchange(request(tools=[tool("ping", host={"default": "hunter2"})]))], privacy=privacy)
    assert ([name for name, _ in tools_of(sqlite_db)], "hunter2" in str(tools_of(sqlite_db))) == (
        ["ping"],
        False,
    )


def test_ollamas_zero_is_no_count_of_cached_tokens(sqlite_db):
    usage = {"input_tokens": 300, "input_tokens_details": {"cached_tokens": 0}}
    asked, reply = {"model": "m", "input": "Hello"}, {"status": "completed", "output": [], "usage": usage}
    record(
        sqlite_db, [exchange(asked, reply, path="/v1/responses", stack=stack) for stack in ("ollama", "vllm")]
    )
    assert [row["cached_tokens"] for row in sql(sqlite_db, "SELECT * FROM v_exchanges ORDER BY stack")] == [
        None,
        0,
    ]


def test_the_stacks_own_figures_and_files_survive_a_conversion_and_an_export(upstream, sqlite_db, tmp_path):
    pages = {"/props": witnessed.LLAMACPP["/props"] | {"chat_template": "{{ messages }}"}}
    reply = completion(witnessed.CALL, timings={"cache_n": 0, "prompt_n": 300, "prompt_ms": 12.5})
    upstream.script = witnessed.stack(pages, lambda peer, _seen: peer.reply(reply))
    body = {"model": "m", "input": "Is db1 up?", "tools": [{"type": "function", **TOOLS[0]["function"]}]}
    with toolglass.serve(upstream.url, db=sqlite_db, channel="chat") as proxy:
        assert httpx.post(
            f"{proxy.base_url}/responses", content=wire.as_bytes(body), trust_env=False
        ).is_success
    assert cli("export", "--db", sqlite_db, "--output", tmp_path / "out.jsonl").status == 0
    assert cli("import", tmp_path / "out.jsonl", "--db", tmp_path / "copy.db").status == 0
    for db in (sqlite_db, tmp_path / "copy.db"):
        [row] = sql(db, "SELECT cached_tokens, prefill_ms, model_digest, template_hash FROM v_exchanges")
        assert list(row.values()) == [0, 12.5, None, sha256(b"{{ messages }}").hexdigest()[:16]]
