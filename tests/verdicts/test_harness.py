"""The harness's faults that one request shows, and what became of calls."""

import re

import pytest

from tests.support import wire
from tests.support.wire import assistant, call, completion, error, exchange, request, result, user
from toolglass.verdicts.results import reports_error
from toolglass.verdicts.verdict import classify
from toolglass_adapters.model.turn import Message

HERMES = '<tool_call>\n{"name": "ping", "arguments": {"host": "db1"}}\n</tool_call>'
ASKED, MADE = user("Is db1 up?"), assistant(None, call())


def steps(*pairs):
    made = ((assistant(None, call(arguments=f'{{"host": "{host}"}}')), result(text)) for host, text in pairs)
    return request(ASKED, *(part for step in made for part in step))


@pytest.mark.parametrize(
    ("recorded", "flag", "fix"),
    [
        (exchange(request(ASKED, MADE, result(call_id="other"))), "broken_history", "that call's id"),
        (exchange(request(ASKED, assistant("Checking."), result())), "history_lost", "whole message"),
        (
            exchange(request(ASKED, assistant(None, call(), call(call_id="b")), result())),
            "history_lost",
            "one result for each",
        ),
        (
            exchange(
                request(ASKED, {"role": "system", "content": "Hurry."}),
                error("System message must be at the beginning."),
                400,
            ),
            "broken_history",
            "join its system messages",
        ),
        (
            exchange(request(stop=["</tool_call>"]), assistant(HERMES.removesuffix("</tool_call>"))),
            "request_conflict",
            "`stop`",
        ),
        (exchange(request(ASKED, MADE)), "history_lost", "one result for each"),
        (exchange(request(ASKED, MADE, user("Go on."), MADE, user("Go on."))), "history_lost", "one result"),
        (
            exchange(request(ASKED, MADE, result()), error("invalid message content type: <nil>"), 400),
            "generic:bad_message",
            "correct the field",
        ),
        (
            exchange(request(response_format={"type": "json_object"}), assistant(HERMES[12:-13])),
            "request_conflict",
            "Leave `response_format` out",
        ),
        (exchange(request(tool_choice="none"), assistant(HERMES)), "request_conflict", "`auto`"),
        (
            exchange(request(ASKED, MADE, result(), tools=[]), assistant(HERMES)),
            "request_conflict",
            "every turn",
        ),
        (
            exchange(
                request({"role": "system", "content": "Use the `probe_host` tool."}, ASKED),
                assistant(None, call("probe_host")),
            ),
            "request_conflict",
            "same names",
        ),
    ],
)
def test_the_harness_is_blamed_with_a_fix(recorded, flag, fix):
    verdict = classify(recorded)
    assert (verdict.diagnosis.cause, verdict.blame) == (flag, "harness")
    assert fix in verdict.fix


@pytest.mark.parametrize(
    "recorded",
    [
        exchange(request(ASKED, MADE, user("Never mind."))),
        exchange(request(ASKED, assistant(HERMES), result())),
        exchange(steps(("DB1", "down"), ("Db1", "down"))),
        exchange(request(ASKED, {"role": "system", "content": "Hurry."})),
        exchange(request(stop=["Observation:"]), assistant("It is up.")),
        exchange(request(tool_choice="none"), assistant("It is up.")),
        exchange(steps(("a", "Error: down"), ("b", "up"), ("c", "Error: down"))),
    ],
)
def test_what_a_harness_may_send(recorded):
    verdict = classify(recorded)
    assert (verdict.flags, verdict.blame) == ({}, None)


@pytest.mark.parametrize(
    ("name", "blame"),
    [
        ("ping<|channel|>commentary", "stack"),
        ("functions.ping", "stack"),
        ("pinguptime", "stack"),
        ("traceroute", "model"),
        ("pin", "undetermined"),
    ],
)
def test_a_name_that_no_tool_has(name, blame):
    verdict = classify(exchange(reply=assistant(None, call(name))))
    assert (verdict.outcome, verdict.blame, bool(verdict.fix)) == ("unknown_tool", blame, True)


def test_valid_calls_that_keep_failing():
    verdict = classify(exchange(steps(*((host, f"Error: no host {host}") for host in "abc"))))
    assert (list(verdict.flags), verdict.blame) == (["calls_failing"], None)
    assert "no host c" in verdict.reason


def test_a_harnesss_own_reminder_hides_no_loop():
    step = (MADE, result("down"), user("<system-reminder>Keep going.</system-reminder>"))
    assert "repeated_call" in classify(exchange(request(ASKED, *step, *step))).flags


def test_a_loop_that_alternates_and_varies():
    asked = steps(("db1", "down at 10:00:01"), ("b", "up"), ("./db1", "down at 10:00:07"), ("b", "up"))
    assert "a round of 2 steps" in classify(exchange(asked)).flags["repeated_call"]


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("Error: no such file", True),
        ('{"returncode": 2, "output": ""}', True),
        ('{"error": null, "rows": []}', False),
        ("Traceback (most recent call last):", True),
        ("MCP error -32602: Invalid arguments", True),
        ("cat: x: No such file or directory", True),
        ("failed-login.log\nmain.py", False),
        ("errors.py\nmain.py", False),
        ("Error handling is in main.py", False),
        (
            "3 passed\n" + "log line\n" * 200 + "Error: in the middle of the data\n" + "log line\n" * 200,
            False,
        ),
    ],
)
def test_a_result_that_reports_an_error(text, is_error):
    assert reports_error(Message("tool", text)) is is_error


def test_the_protocols_own_mark_comes_before_the_words():
    assert not reports_error(Message("tool", "Error: the first line of a log", is_error=False))


def test_a_prompt_cut_by_its_tools_gets_a_size():
    tools = [wire.tool(f"tool_{n}", "Does one thing and does it well. " * 40) for n in range(20)]
    reply = completion(assistant("Hello."), usage=(4096, 3))
    verdict = classify(exchange(request(tools=tools), reply, stack="ollama"))
    assert (verdict.diagnosis.cause, verdict.blame) == ("prompt_truncated", "stack")
    assert re.search(r"needs about [67],\d00 tokens, and the context is 4,096: allow \d+", verdict.fix)
