import pytest

from tests.support.wire import assistant, call, completion, error, event, exchange, request, result, user
from toolglass.channels import BUILT_IN
from toolglass.verdicts import classify

TWO = assistant(None, call(call_id="a"), call(call_id="b"))
NAMED = {"type": "function", "function": {"name": "uptime"}}
LONG = request(user("word " * 3000))


def looped(*results):
    steps = [part for text in results for part in (assistant(None, call()), result(text))]
    return request(user("Go"), *steps)


def sampled(token, logprob, best, **fields):
    body = completion(assistant(None, call()))
    entry = {"token": token, "logprob": logprob, "top_logprobs": [{"token": best, "logprob": -0.01}]}
    body["choices"][0]["logprobs"] = {"content": [entry]}
    return exchange(request(**fields), body)


def counted(tokens, **fields):
    return exchange(LONG, completion(assistant(None, call()), usage=(tokens, 9)), **fields)


@pytest.mark.parametrize(
    ("flag", "blame", "recorded"),
    [
        ("prompt_truncated", "stack", counted(2050)),
        ("prompt_truncated", "stack", counted(1700, stack="ollama")),
        ("tool_choice_ignored", "stack", exchange(request(tool_choice="none"))),
        ("tool_choice_ignored", "stack", exchange(request(tool_choice=NAMED))),
        ("tool_choice_ignored", "stack", exchange(request(tool_choice="required"), assistant("No."))),
        ("parallel_ignored", "stack", exchange(request(parallel_tool_calls=False), TWO)),
        (
            "constraint_ignored",
            "stack",
            exchange(reply=assistant("It is up."), traits=BUILT_IN["constrained"].traits),
        ),
        ("n_ignored", "stack", exchange(request(n=3))),
        ("irregular_call", "stack", exchange(reply=assistant(None, call(), call()))),
        ("irregular_call", "stack", exchange(reply=assistant(None, call(arguments={"host": "a"})))),
        ("call_in_reasoning", "stack", exchange(reply={**assistant(), "reasoning_content": "[uptime()]"})),
        ("grammar_forced", "stack", sampled("db", -4, "web", temperature=0)),
        ("grammar_forced", "stack", sampled("ping", -13, "trace")),
        ("repeated_call", "undetermined", exchange(looped("down", "down"))),
        (
            "broken_history",
            "harness",
            exchange(
                request(assistant(None, call(arguments="{")), result()), error("Expecting property name"), 400
            ),
        ),
    ],
)
def test_a_flag_has_its_evidence_blame_and_fix(flag, blame, recorded):
    verdict = classify(recorded)
    assert (list(verdict.flags), verdict.diagnosis.blame) == ([flag], blame)
    assert verdict.flags[flag]
    assert verdict.diagnosis.fix


@pytest.mark.parametrize(
    "recorded",
    [
        counted(3100, stack="ollama"),
        counted(40, stack="ollama"),  # the cached part may be left out
        counted(1700),
        exchange(request(), TWO),
        exchange(request(tool_choice="required"), completion(assistant("I cannot"), "content_filter")),
        exchange(reply={**assistant(), "audio": {"data": "AAAA", "transcript": "It is up."}}),
        exchange(request(tool_choice="required"), completion(assistant("Well"), "length")),
        exchange(request(tool_choice="required"), assistant("No."), traits=["lists_tools", "drops_tools"]),
        exchange(reply={**assistant(), "function_call": {"name": "uptime", "arguments": "{}"}}),
        sampled("db", -4, "web", temperature=1),
        sampled("db", -13, "db1"),
        sampled('":', -13, " :"),
        exchange(looped("down")),
        exchange(looped("10%", "60%", "90%")),
        exchange(reply=error("Expecting property name"), status=400),
    ],
)
def test_what_only_looks_like_a_fault_has_no_flag(recorded):
    assert classify(recorded).flags == {}


GROQ = {"message": "Tool call validation failed", "type": "invalid_request_error", "code": "tool_use_failed"}


@pytest.mark.parametrize(
    ("status", "reply", "outcome", "stack"),
    [
        (400, {"error": GROQ}, "server_parse_failure", "groq"),
        (
            200,
            [event({}), b'event: error\ndata: {"error": {"message": "x", "code": "tool_use_failed"}}\n\n'],
            "server_parse_failure",
            "groq",
        ),
        (
            200,
            {"error": "Unexpected endpoint or method. (POST /chat/completions)"},
            "server_error",
            "lmstudio",
        ),
        (
            200,
            {"id": "gen-1", "provider": "P", "error": {"code": 502, "message": "Provider error"}},
            "server_error",
            "openrouter",
        ),
        (
            400,
            {"error": {"message": "Invalid schema", "code": "invalid_function_parameters"}},
            "rejected",
            "openai",
        ),
        (
            400,
            {"object": "error", "message": 'tool_choice="required" requires --tool-call-parser to be set'},
            "gated",
            "vllm",
        ),
        (400, error("Unexpected token 12 while expecting start token 200006"), "server_parse_failure", None),
        (500, error("Conversation roles must alternate user/assistant"), "rejected", None),
        (500, error("Cannot use tools with stream"), "gated", "llama.cpp"),
        (500, error("tool 'web_search' not found"), "server_parse_failure", None),
        (400, {"object": "error", "message": "Tool 'x' not found in tools list."}, "rejected", "sglang"),
        (422, {"error": "Input validation error", "error_type": "validation"}, "rejected", None),
    ],
)
def test_other_servers_errors(status, reply, outcome, stack):
    verdict = classify(exchange(reply=reply, status=status))
    assert (verdict.outcome, verdict.facts.stack_name) == (outcome, stack)
