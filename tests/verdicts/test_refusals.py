"""Refusals in words that no stack is known by, counts as evidence, and names that were not offered."""

import json

import pytest

from tests.support.running import record, sql
from tests.support.wire import (
    TOOLS,
    assistant,
    call,
    completion,
    error,
    event,
    exchange,
    request,
    result,
    stream,
    tool,
    user,
)
from toolglass.verdicts import classify

ASKED = user("Is db1 up?")


def with_schema(**schema):
    return request(tools=[*TOOLS, {"type": "function", "function": {"name": "trace", "parameters": schema}}])


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "object", "required": None}, "null as `required`"),
        ({"type": "object", "properties": {"hops": {"type": "int"}}}, "that value as `properties.hops.type`"),
        ({"type": "object", "properties": []}, "that value as `properties`"),
        ({"type": "array"}, "the `type` object"),
    ],
)
def test_a_refusal_of_a_request_with_a_broken_schema_names_the_tool(schema, words):
    verdict = classify(exchange(with_schema(**schema), error("Invalid request"), 400))
    assert (verdict.blame, "trace" in verdict.fix, words in verdict.fix) == ("harness", True, True)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Insufficient credits"),
        (500, "Internal Server Error"),
        (400, "Invalid value for 'model'"),
        (400, "Invalid API key provided"),
        (400, "Invalid image: could not decode base64"),
    ],
)
def test_a_broken_schema_is_not_blamed_for_any_refusal(status, message):
    verdict = classify(exchange(with_schema(type="object", required=None), error(message), status))
    assert verdict.blame == "undetermined"


@pytest.mark.parametrize(
    "body",
    [
        {
            "error": {
                "message": "Provider returned error",
                "metadata": {"raw": json.dumps(error("prompt is too long: 9 tokens"))},
            }
        },
        {
            "error": {
                "message": "Provider returned error",
                "metadata": {"raw": "prompt is too long: 9 tokens"},
            }
        },
        {"message": "Bad request", "details": [{"reason": "prompt is too long: 9 tokens"}]},
    ],
)
def test_a_gateways_nested_error_is_read(body):
    assert classify(exchange(reply=body, status=400)).diagnosis.cause == "generic:context"


@pytest.mark.parametrize(
    "body",
    [
        error("Unrecognized request argument supplied: reasoning_effort"),
        {"error": {"message": "Not supported.", "param": "reasoning_effort"}},
        {
            "detail": [
                {
                    "type": "extra_forbidden",
                    "loc": ["body", "reasoning_effort"],
                    "msg": "Extra inputs are not permitted",
                }
            ]
        },
    ],
)
def test_the_fix_names_the_field(body):
    verdict = classify(exchange(request(reasoning_effort="high"), body, 400))
    assert (verdict.blame, "`reasoning_effort`" in verdict.fix) == ("undetermined", True)


def refused(db, sent, echoed, message, answer=None, **fields):
    first = exchange(request(ASKED), sent, episode="e", **fields)
    record(
        db, [first, exchange(request(ASKED, echoed, answer or result()), error(message), 400, episode="e")]
    )
    return sql(db, "SELECT blame FROM v_exchanges ORDER BY started_at")[1]["blame"]


CALLED = assistant(None, call())
THOUGHT, BLANK = CALLED | {"reasoning_content": "Ping it."}, CALLED | {"content": ""}
BROKEN = assistant(None, call(arguments='{"host": '))
EXTRA = "messages.1.reasoning_content: Extra inputs are not permitted"


@pytest.mark.parametrize(
    ("sent", "echoed", "message"),
    [
        (THOUGHT, THOUGHT, EXTRA),
        (
            [event({"reasoning_content": "Ping "}), event({"reasoning_content": "it."}), *stream(CALLED)],
            THOUGHT,
            EXTRA,
        ),
        (THOUGHT, THOUGHT, "property 'reasoning_content' is unsupported"),
        (BLANK, BLANK, "text content blocks must be non-empty"),
        (CALLED, CALLED, "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."),
        (BROKEN, BROKEN, "Expecting value: line 1 column 10 (char 9)"),
    ],
)
def test_a_server_that_refuses_its_own_reply_is_blamed(sqlite_db, sent, echoed, message):
    assert refused(sqlite_db, sent, echoed, message) == "stack"
    assert sql(sqlite_db, "SELECT flag FROM v_flags") == [{"flag": "own_reply_refused"}]


@pytest.mark.parametrize(
    ("echoed", "message", "answer"),
    [
        (THOUGHT, EXTRA, None),
        (BLANK, "text content blocks must be non-empty", None),
        (BROKEN, "Expecting value: line 1 column 10 (char 9)", None),
        (
            assistant(None, call(call_id="mine")),
            "Tool call id was mine but must be a-z",
            result(call_id="mine"),
        ),
        (CALLED, "tool_call_ids did not have response messages: call_1", user("Go on")),
        (CALLED, "messages.2.content: must not be empty", result("")),
        (CALLED, "Tool message for call_1 is missing the required field 'name'", None),
        (CALLED, "Result of tool call call_1 is too large", None),
        (CALLED, "Content blocked by policy; category: none", None),
        (CALLED, "tool message content for call_1 must not be empty", result("")),
    ],
)
def test_it_is_not_blamed_for_what_the_harness_added_or_lost(sqlite_db, echoed, message, answer):
    assert refused(sqlite_db, CALLED, echoed, message, answer) != "stack"


@pytest.mark.parametrize(
    ("usage", "fields", "blame"),
    [
        ((0, 0), {}, "stack"),
        ((300, 1), {}, "model"),
        ((300, 1), {"stop": ["\n"]}, "undetermined"),
        ((300, 2), {}, "undetermined"),
        ((4, 1), {"tools": []}, "undetermined"),
    ],
)
def test_the_counts_of_an_empty_reply_are_evidence(usage, fields, blame):
    assert classify(exchange(request(**fields), completion(assistant(""), usage=usage))).blame == blame


@pytest.mark.parametrize(
    ("tokens", "flags"), [(3030, ["prompt_truncated"]), (3330, []), (330, []), (3000, [])]
)
def test_a_prompt_that_does_not_grow_by_a_result_lacks_it(sqlite_db, tokens, flags):
    then = request(ASKED, CALLED, result("a reply came from the host " * 50))
    turns = [
        (request(ASKED), completion(CALLED, usage=(3000, 20))),
        (then, completion(assistant("No."), usage=(tokens, 2))),
    ]
    record(sqlite_db, [exchange(*one) for one in turns])
    assert [row["flag"] for row in sql(sqlite_db, "SELECT flag FROM v_flags")] == flags


@pytest.mark.parametrize(
    ("messages", "reply", "blame"),
    [
        ([user("Use the trace_route tool on db1.")], assistant("I don't have that tool."), "harness"),
        (
            [{"role": "system", "content": 'Always use the "trace" tool.'}, ASKED],
            assistant("There is no trace tool here."),
            "harness",
        ),
        ([user("Call trace_route for db1.")], assistant(None, call("trace_route")), "harness"),
        (
            [{"role": "system", "content": "Use trace_route if you have it."}, ASKED],
            assistant("It needs no tool."),
            None,
        ),
        ([user("Use parse_args in main.py.")], assistant("Here is the code."), None),
        ([user("Delete the account with user_id 42.")], assistant("I have no tool for user_id 42."), None),
        ([user("How do I use read_csv?")], assistant("That needs no tool. read_csv takes a path."), None),
    ],
)
def test_a_prompt_that_asks_for_a_tool_which_is_not_offered(messages, reply, blame):
    assert classify(exchange(request(*messages), completion(reply, usage=(300, 8)))).blame == blame


@pytest.mark.parametrize(
    ("called", "meant"),
    [("Uptime", "uptime"), ("up_time", "uptime"), ("list_hosts", "mcp__net__list_hosts"), ("reboot", None)],
)
def test_a_name_that_is_close_to_an_offered_one_is_said_to_be(called, meant):
    verdict = classify(
        exchange(request(tools=[*TOOLS, tool("mcp__net__list_hosts")]), assistant(None, call(called)))
    )
    assert (f"offered is {meant}" in verdict.reason, str(meant) in verdict.fix) == (bool(meant), bool(meant))


@pytest.mark.parametrize("text", ["", "Let me check."])
def test_a_stream_that_announces_calls_and_has_none_gets_something_to_try(text):
    verdict = classify(exchange(request(stream=True), stream(assistant(text), "tool_calls")))
    assert (verdict.blame, '"stream": false' in verdict.fix) == ("undetermined", True)


LONG = [tool("find_host", "Find a host by any of its names or addresses. " * 6)]


@pytest.mark.parametrize(
    ("tokens", "text", "is_dropped"),
    [(20, "No.", True), (90, "No.", False), (20, "I can use find_host.", False)],
)
def test_tools_are_dropped_only_well_under_their_floor(tokens, text, is_dropped):
    verdict = classify(
        exchange(request(tools=LONG), completion(assistant(text), usage=(tokens, 5)), stack="vllm")
    )
    assert ("tools_dropped" in verdict.flags) == is_dropped


def test_tools_that_are_appended_to_the_history_miss_no_cache(sqlite_db):
    def turn(*items):
        body = {"model": "m", "input": [ASKED, *items], "tools": [{"type": "function", "name": "ping"}]}
        made = {"type": "function_call", "call_id": f"c{len(items)}", "name": "ping", "arguments": "{}"}
        reply = {"status": "completed", "output": [made], "usage": {"input_tokens": 2000 + 50 * len(items)}}
        return exchange(body, reply, path="/v1/responses", episode="e"), made

    first, made = turn()
    more = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "trace"}]}
    record(
        sqlite_db,
        [first, turn(made, {"type": "function_call_output", "call_id": "c0", "output": "up"}, more)[0]],
    )
    assert sql(sqlite_db, "SELECT flag FROM v_flags") == []
    assert sql(sqlite_db, "SELECT max(tools_offered) AS n FROM v_exchanges") == [{"n": 2}]


@pytest.mark.parametrize(
    ("status", "message"), [(400, "Invalid model name: big"), (500, "GPU temperature too high")]
)
def test_an_error_about_something_else_gets_no_clue(status, message):
    verdict = classify(exchange(request(tools=[tool("fs.read")], temperature=0.2), error(message), status))
    assert ("fs.read" in verdict.fix, "temperature" in verdict.fix) == (False, False)


def test_a_fix_quotes_no_value_and_no_word_of_the_prompt():
    broken = exchange(with_schema(type="object", required="Zanzibar"), error("Invalid request"), 400)
    lacking = exchange(request(user("Use the zanzibar_plan tool.")), assistant("I have no such tool."))
    verdicts = [classify(broken), classify(lacking)]
    assert [(one.blame, "anzibar" in one.fix) for one in verdicts] == [("harness", False)] * 2
