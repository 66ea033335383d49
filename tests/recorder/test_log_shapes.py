"""Other tools' logs in their older and rarer shapes, logs that grow, and files that cannot be imported."""

import base64
import copy
import gzip
import json
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.running import cli, sql
from toolglass.recorder import files
from toolglass_adapters.formats import records


def saved(content, name="log.json"):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return name


def imported(content, columns="outcome"):
    ran = cli("import", saved(content))
    assert ran.status == 0, ran.err
    rows = sql("toolglass.db", f"SELECT {columns} FROM v_exchanges ORDER BY started_at, turn")
    return [tuple(row.values()) for row in rows]


def commands():
    return [json.loads(row["arguments"])["command"] for row in sql("toolglass.db", "SELECT * FROM v_calls")]


def log(name):
    return json.loads((wire.DATA / "logs" / name).read_text())


def said(role, content, **more):
    return {"role": role, "content": content, **more}


TEXT_ACTIONS = [
    said("user", "Fix calc.py", agent="primary"),
    said("assistant", "Look first.\n```\nopen calc.py\n```", action="open calc.py", agent="primary"),
    said("user", "1: def add(a, b): return a - b", agent="primary"),
    said("assistant", "Done.\n```\nsubmit\n```", action="submit", agent="primary"),
]


@pytest.mark.parametrize("more", [{}, {"trajectory": [{"action": "open calc.py"}], "info": {}}])
def test_swe_agents_actions_in_text_are_calls(more):
    assert imported({"history": TEXT_ACTIONS} | more, "turn, outcome") == [
        (1, "valid_call"),
        (2, "valid_call"),
    ]
    assert sorted(commands()) == ["open calc.py", "submit"]


def test_a_log_with_actions_and_no_call_is_refused():
    history = [said("user", "Fix calc.py"), said("assistant", "ls")]
    ran = cli("import", saved({"history": history, "trajectory": [{"action": "ls"}]}))
    assert (ran.status, "no call can be found" in ran.err) == (2, True)
    assert sql("toolglass.db", "SELECT id FROM v_exchanges") == []


@pytest.mark.parametrize("fence", ["bash", "mswea_bash_command"])
def test_mini_swe_agents_bare_list_has_a_call_where_a_reply_has_one_command(fence):
    block = f"```{fence}\nls -la\n```"
    messages = [
        said("user", "Fix calc.py"),
        said("assistant", f"Either\n{block}\nor\n{block}"),
        said("user", "Give exactly one action."),
        said("assistant", f"Look first.\n\n{block}"),
        said("user", "<returncode>0</returncode>\n<output>calc.py</output>"),
    ]
    assert imported(messages, "turn, call_count, harness") == [
        (1, 0, "mini-swe-agent"),
        (2, 1, "mini-swe-agent"),
    ]
    assert commands() == ["ls -la"]


@pytest.mark.parametrize("as_lines", [False, True])
def test_each_bare_list_of_messages_is_an_episode(as_lines):
    talks = [[said("user", f"Say {word}"), said("assistant", word)] for word in ("yes", "no")]
    found = imported("\n".join(map(json.dumps, talks)) if as_lines else talks, "episode_id, turn")
    assert (len(set(found)), {turn for _, turn in found}) == (2, {1})


def inspect_log():
    found = log("inspect.json")
    del found["samples"][1:]
    return found, found["samples"][0]


def test_inspects_transcript_is_read_as_its_events():
    found, sample = inspect_log()
    events = sample.pop("events")
    next(one for one in events if one["event"] == "model")["input"] = [said("user", "tc://a1")]
    sample["transcript"] = {"events": events, "content": sample.pop("attachments") | {"a1": "Is db1 up?"}}
    assert imported(found, "outcome, last_message")[0] == ("valid_call", "Is db1 up?")


@pytest.mark.parametrize("kind", ["other model", "role", "in a tool"])
def test_inspects_helper_models_are_no_turns(kind):
    found, sample = inspect_log()
    events = sample["events"]
    at = next(n for n, one in enumerate(events) if one["event"] == "span_begin" and one["type"] == "tool")
    change = {
        "other model": {"model": "openai/judge"},
        "role": {"role": "grader"},
        "in a tool": {"span_id": events[at]["id"], "tools": []},
    }
    events.insert(at + 1, events[at - 1] | change[kind])
    assert imported(found) == [("valid_call",), ("prose",)]


@pytest.mark.parametrize(("fresh", "total"), [(100, 320), (300, 320)], ids=["apart", "included"])
def test_inspects_cached_tokens_are_part_of_the_prompt(fresh, total):
    found, sample = inspect_log()
    for event in sample["events"]:
        if event["event"] == "model":
            usage = {"input_tokens": fresh, "total_tokens": total, "input_tokens_cache_read": 200}
            event["output"]["usage"] |= usage
    assert imported(found, "prompt_tokens, cached_tokens") == [(300, 200)] * 2


MODEL = {"gen_ai.request.model": "m"}
ASKED = MODEL | {
    "gen_ai.prompt.0.role": "user",
    "gen_ai.prompt.0.content": "Is db1 up?",
    "llm.request.functions.0.name": "ping",
    "gen_ai.completion.0.role": "assistant",
}
CALLS = ASKED | {"gen_ai.completion.0.tool_calls.0.name": "ping", "gen_ai.completion.0.tool_calls.0.id": "c1"}
ANSWERS = ASKED | {
    "gen_ai.prompt.1.role": "assistant",
    "gen_ai.prompt.1.tool_calls.0.name": "ping",
    "gen_ai.prompt.1.tool_calls.0.id": "c1",
    "gen_ai.prompt.2.role": "tool",
    "gen_ai.prompt.2.tool_call_id": "c1",
    "gen_ai.prompt.2.content": "up",
    "gen_ai.completion.0.content": "It is up.",
}
# Each has its id, its parent's, its second and its attributes. The later request comes first.
TRACE = [
    ("b2", "b1", 4, ANSWERS),
    ("b1", "root", 3, ANSWERS),
    ("a2", "http", 2, CALLS),
    ("http", "a1", 1, {}),
    ("a1", "root", 1, MODEL),
]


def jaeger(trace):
    spans = [
        {
            "spanID": name,
            "references": [{"refType": "CHILD_OF", "spanID": parent}],
            "startTime": (1_770_000_000 + second) * 10**6,
            "tags": [{"key": key, "type": "string", "value": value} for key, value in found.items()],
        }
        for name, parent, second, found in trace
    ]
    return {"data": [{"traceID": "t", "spans": spans}]}


def tempo(trace):
    spans = [
        {
            "spanId": name,
            "parentSpanId": parent,
            "startTimeUnixNano": (1_770_000_000 + second) * 10**9,
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in found.items()],
        }
        for name, parent, second, found in trace
    ]
    return {"batches": [{"instrumentationLibrarySpans": [{"spans": spans}]}]}


def one_span_to_a_line(trace):
    return "\n".join(
        json.dumps(tempo([span])) for span in sorted(trace, key=lambda span: span[0] in ("b2", "b1"))
    )


@pytest.mark.parametrize("export", [jaeger, tempo, one_span_to_a_line])
def test_nested_spans_of_one_request_are_one_exchange(export):
    assert imported(export(TRACE), "turn, outcome") == [(1, "valid_call"), (2, "prose")]


def test_spans_that_ran_a_tool_and_show_no_call_fail():
    trace = [("a", "", 1, ASKED), ("b", "", 2, {"gen_ai.operation.name": "execute_tool"})]
    ran = cli("import", saved(jaeger(trace)))
    assert (ran.status, "no call can be found" in ran.err) == (2, True)


@pytest.mark.parametrize("content", [jaeger([("a", "", 1, {})]), {"log": {"entries": []}}])
def test_a_file_with_no_turn_fails(content):
    assert cli("import", saved(content)).fails_with("no request to a model")


@pytest.mark.parametrize(
    ("write", "marks"),
    [
        (lambda data: base64.b64encode(data).decode(), {"encoding": "base64"}),
        (bytes.hex, {"_isBinary": True}),
    ],
)
def test_pollys_chunks_are_joined(write, marks):
    record = wire.RECORDS["ollama-valid-call"]
    body = gzip.compress(record["response_body"].encode())
    entry = {
        "request": {
            "method": "POST",
            "url": f"http://localhost{record['path']}",
            "postData": {"text": json.dumps(record["request"])},
        },
        "response": {
            "status": 200,
            "headers": [{"name": "content-encoding", "value": "gzip"}],
            "content": {"text": json.dumps([write(body[:10]), write(body[10:])]), **marks},
        },
    }
    assert imported({"log": {"entries": [entry]}}) == [("valid_call",)]


@pytest.mark.parametrize(
    ("status", "outcome"),
    [("200", "valid_call"), (200.0, "valid_call"), (0, "transport_error"), (-1, "transport_error")],
)
def test_the_status_of_a_har_entry_is_read_however_it_is_written(status, outcome):
    record = wire.RECORDS["ollama-valid-call"]
    sent = {"text": json.dumps(record["request"])}
    entry = {
        "request": {"method": "POST", "url": f"http://localhost{record['path']}", "postData": sent},
        "response": {"status": status, "content": {"text": record["response_body"]}},
    }
    assert imported({"log": {"entries": [entry]}}) == [(outcome,)]


def _talk(*words):
    return {"messages": [one for word in words for one in (said("user", "Go on"), said("assistant", word))]}


def _inspect_with(samples):
    found = log("inspect.json")
    return found | {"samples": copy.deepcopy(found["samples"][:samples])}


CAPTURE = wire.RECORDS["ollama-valid-call"]
GROWN = {
    "by an episode": ([_talk("a")], [_talk("a"), _talk("a")], 2, 2),
    "by a turn": (_talk("a"), _talk("a", "b"), 2, 1),
    "inspect": (_inspect_with(1), _inspect_with(2), 4, 2),
    "spans": (jaeger(TRACE[2:]), jaeger(TRACE), 2, 1),
    "captures": ([CAPTURE], [CAPTURE] * 3, 3, 3),
}


@pytest.mark.parametrize("name", GROWN)
def test_a_log_that_has_grown_adds_only_what_is_new(db, name):
    before, after, turns, episodes = GROWN[name]
    for content in (before, after):
        assert cli("import", saved(content), "--db", db).status == 0
    found = [row["episode_id"] for row in sql(db, "SELECT episode_id FROM v_exchanges")]
    assert (len(found), len(set(found))) == (turns, episodes)


def test_the_same_exchange_in_another_file_is_another_sample():
    cli("import", saved([CAPTURE], "monday.json"), saved([CAPTURE] * 2, "tuesday.json"))
    assert len(sql("toolglass.db", "SELECT id FROM v_exchanges")) == 3


def test_a_line_over_the_limit_is_refused_and_those_before_it_are_kept(monkeypatch):
    monkeypatch.setattr(files, "LINE_LIMIT", 2**20)
    Path("big.gz").write_bytes(gzip.compress(f"{json.dumps(CAPTURE)}\n".encode() + b"x" * 2**22))
    assert cli("import", "big.gz").fails_with("line 2", "limit of 1 MiB")
    assert len(sql("toolglass.db", "SELECT id FROM v_exchanges")) == 1


def test_a_document_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(records, "DOCUMENT_LIMIT", 2**20)
    assert cli("import", saved([CAPTURE] * 2000)).fails_with("over 1 MiB", "one record to a line")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ([{"id": "o1", "traceId": "t1", "type": "GENERATION", "input": []}], ("Langfuse", "OpenTelemetry")),
        ('"id","traceId","type","input"\n"o1","t1","GENERATION","{}"', ("Langfuse",)),
        ("interactions:\n- request:\n    body: '{}'\nversion: 1\n", ("VCR cassette", "toolglass serve")),
        ({"http_interactions": []}, ("VCR cassette",)),
        ('{"parentUuid": null, "sessionId": "s", "type": "user"}', ("Claude Code", "toolglass wrap")),
        ('{"type": "session_meta", "payload": {"id": "s"}}', ("Codex", "toolglass wrap")),
        ({"info": {"id": "ses_1"}, "messages": [{"info": {}, "parts": []}]}, ("OpenCode",)),
        ({"sessionId": "s", "projectHash": "h", "messages": [{"type": "user"}]}, ("Gemini CLI",)),
    ],
)
def test_a_file_that_cannot_be_imported_is_named_with_what_to_do(content, words):
    assert cli("import", saved(content)).fails_with(*words)


def test_calls_in_another_apis_shape_are_not_read_as_prose():
    call = {"type": "tool_use", "id": "t1", "name": "ping", "input": {}}
    ran = cli("import", saved([said("user", "Is db1 up?"), said("assistant", [call])]))
    assert (ran.status, "toolglass wrap" in ran.err) == (2, True)
