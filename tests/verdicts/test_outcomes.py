import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.wire import (
    assistant,
    call,
    completion,
    error,
    event,
    exchange,
    request,
    stream,
    tool,
    user,
)
from toolglass.verdicts import classify
from toolglass.verdicts.outcomes import NAMES

HERMES = '<tool_call>\n{"name": "ping", "arguments": {"host": "db1"}}\n</tool_call>'
PROSE = stream(assistant("Hello"))
FREEFORM = {"type": "custom", "custom": {"name": "sh"}}

CASES = [
    ("proxy_refused", exchange(ending="refused", own_reply=True, status=400)),
    ("passthrough", exchange(path="/v1/embeddings")),
    ("passthrough", exchange(oversize=True)),
    ("passthrough", exchange(response_headers=[("content-encoding", "gzip")])),
    ("transport_error", exchange(reply=PROSE[:-1], ending="transport_error")),
    ("transport_error", exchange(reply=b"", status=None, ending="cut_off")),
    ("client_abort", exchange(reply=PROSE[:-2], ending="client_abort")),
    ("prose", exchange(reply=PROSE[:-1], ending="client_abort")),
    ("prose", exchange(reply=PROSE, ending="cut_off")),
    (
        "server_parse_failure",
        exchange(reply=error("error parsing tool call: raw='a/b/c does not support tools'"), status=500),
    ),
    ("server_parse_failure", exchange(reply=[PROSE[0], b'error: {"message": "Invalid diff: x"}\n\n'])),
    (
        "server_parse_failure",
        exchange(reply=error("Failed to parse tool call arguments as JSON: x"), status=500),
    ),
    (
        "gated",
        exchange(reply=error("litellm.BadRequestError: hf.co/a/b:Q4 does not support tools"), status=400),
    ),
    ("gated", exchange(reply=error("tools is not supported in this model"), status=404)),
    ("rejected", exchange(reply=error("This model does not support tool choice"), status=400)),
    ("rejected", exchange(reply=error("parallel tool calls are not supported"), status=400)),
    ("rejected", exchange(reply=error("strict tools are not supported"), status=400)),
    ("rejected", exchange(reply=error("It does not support tool use with json_schema"), status=400)),
    ("rejected", exchange(reply=b"", status=429)),
    ("prose", exchange(reply=assistant("Qwen ends its reasoning with </think>"))),
    (
        "valid_call",
        exchange(
            request(tools=[FREEFORM]), assistant(None, {"id": "c", "custom": {"name": "sh", "input": "ls"}})
        ),
    ),
    (
        "valid_call",
        exchange(
            request(tools=[tool("ping", host={"type": "string", "nullable": True})]),
            assistant(None, call(arguments='{"host": null}')),
        ),
    ),
    ("server_error", exchange(reply=b"<h1>Bad gateway</h1>", status=502)),
    ("server_error", exchange(reply=error("overloaded"))),
    ("server_error", exchange(reply=PROSE[:-2])),
    ("server_error", exchange(reply={"choices": []})),
    ("prose", exchange(reply=[*PROSE[:-2], PROSE[-1]])),
    ("truncated", exchange(reply=completion(assistant(HERMES[:40]), "length"))),
    ("text_call", exchange(reply=completion(assistant(HERMES), "length"))),
    ("empty", exchange(reply=assistant("<think>Hm.</think>\n"))),
    ("malformed_call", exchange(reply=assistant(None, call(arguments="")))),
    ("malformed_call", exchange(reply=assistant(None, call(arguments='{"tries": NaN}')))),
    ("malformed_call", exchange(reply=assistant(None, call("nope"), call(arguments="[]")))),
    ("unknown_tool", exchange(reply=assistant(None, call(arguments="{}"), call("nope")))),
    ("invalid_arguments", exchange(reply=assistant(None, call(arguments='{"host": "a", "tries": "2"}')))),
    ("text_call", exchange(reply={**assistant(), "reasoning": HERMES})),
    ("valid_call", exchange(reply=assistant(None, call("uptime", "")))),
    ("valid_call", exchange(reply=assistant(HERMES, call()))),
    ("valid_call", exchange(reply=assistant(None, call(arguments='{"host": "\\ud800\\u0000"}')))),
    ("prose", exchange(request(tools=[]), assistant(HERMES))),
]


@pytest.mark.parametrize(
    ("outcome", "recorded"), CASES, ids=[f"{case[0]}-{n}" for n, case in enumerate(CASES)]
)
def test_outcome(outcome, recorded):
    assert classify(recorded).outcome == outcome


def test_the_cases_cover_all_sixteen_outcomes():
    assert {outcome for outcome, _ in CASES} == set(NAMES)
    assert len(NAMES) == 16


def test_the_first_choice_decides():
    second = b'data: {"choices": [{"index": 1, "delta": {"content": "%s"}}]}\n\n' % b"<tool_call>{"
    assert classify(exchange(request(n=2), [second, *PROSE])).outcome == "prose"


@pytest.mark.parametrize("shared", [{}, {"index": 0, "id": "same"}])
def test_whole_calls_stay_apart_with_nothing_to_tell_them_by(shared):
    whole = {**shared, "function": {"name": "ping", "arguments": '{"host": "a"}'}}
    verdict = classify(exchange(reply=[event({"tool_calls": [whole]})] * 2 + PROSE[-2:]))
    assert [checked.call.arguments for checked in verdict.facts.calls] == [{"host": "a"}] * 2


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "http://127.0.0.1:9/never-fetched"},
        {"type": "dict"},
        {"properties": {"host": {"pattern": r"^(a+)+\1$"}}},
    ],
)
def test_a_schema_that_cannot_be_used_is_not_held_against_the_call(schema):
    tools = [{"type": "function", "function": {"name": "ping", "parameters": schema}}]
    verdict = classify(
        exchange(request(tools=tools), assistant(None, call(arguments='{"host": "%s!"}' % ("a" * 40))))
    )
    assert (verdict.outcome, verdict.unchecked) == ("valid_call", ["invalid_arguments"])


def dropped(sent, prompt_tokens, **fields):
    verdict = classify(exchange(sent, completion(assistant("No idea."), usage=(prompt_tokens, 5), **fields)))
    return "flagged" if "tools_dropped" in verdict.flags else "unchecked" if verdict.unchecked else "fine"


def test_tools_dropped_needs_a_count_that_nothing_else_explains():
    many = [
        tool(f"tool_{n}", "Does one of the many things that this agent can do " * 3, a={}) for n in range(20)
    ]
    long = request(user("word " * 1500), tools=many)
    assert dropped(request(), 20) == dropped(long, 1540) == "flagged"
    assert dropped(request(), 300) == "fine"
    assert dropped(request(tool_choice="none"), 20) != "flagged"
    assert dropped(long, 2048) == "unchecked"  # the context's size
    assert dropped(long, 40) == "unchecked"  # cached tokens left out
    turns = request(user("word " * 700), assistant("word " * 700), user("And now?"), tools=many)
    assert dropped(turns, 1500, system_fingerprint="fp_ollama") == "unchecked"  # old turns dropped


def test_a_call_in_text_shows_that_the_tools_were_seen():
    assert classify(exchange(reply=completion(assistant(HERMES), usage=(20, 20)))).flags == {}


@pytest.mark.parametrize(
    "recorded",
    [
        exchange(reply=completion(assistant(HERMES[:40]), "content_filter")),
        exchange(reply=[event({"content": HERMES[:40]}), PROSE[-1]]),
        exchange(request(stop=["Observation:"]), completion(assistant(""), usage=(300, 4))),
        exchange(request(max_tokens=20)),
        exchange(reply=b"<h1>Blocked</h1>", status=403),
    ],
)
def test_nobody_is_accused_where_the_wire_does_not_say(recorded):
    assert classify(recorded).diagnosis.blame == "undetermined"


def test_a_call_left_as_text_gets_its_stacks_parser_flag_and_a_way_round():
    fix = classify(
        exchange(reply=assistant(HERMES), stack="vllm", base_url="http://proxy:1/run/r")
    ).diagnosis.fix
    assert "`--enable-auto-tool-choice --tool-call-parser hermes`" in fix
    assert "`http://proxy:1/run/r/channel/rescue/v1`" in fix


def test_a_stream_without_token_counts_is_not_called_healthy():
    verdict = classify(exchange(request(max_tokens=50), stream(assistant(""))))
    assert verdict.flags == {}
    assert set(verdict.unchecked) >= {"tools_dropped", "output_swallowed", "length_masked"}


def summary(recorded):
    verdict = classify(replace(recorded, id="one"))  # a fix can quote the id
    calls = [(checked.call.name, checked.call.arguments, checked.fault) for checked in verdict.facts.calls]
    return verdict.outcome, calls, verdict.dialect, verdict.diagnosis


FRAGMENTS = [
    HERMES,
    HERMES[:30],
    "<think>",
    "</think>",
    '[ping(host="é\u2028")]',
    "```json\n",
    HERMES[12:-13],
    " so ",
    "😀",
]
ARGUMENTS = ['{"host": "db1"}', '{"host": 1}', '{"host": "{', "{}", '{"host": "a\u2028😀"}']


@st.composite
def cut_up(draw, text):
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=12)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=4).map("".join),
    st.lists(st.sampled_from(ARGUMENTS), max_size=3),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.data(),
)
def test_how_a_stream_is_cut_never_changes_its_verdict(content, arguments, newline, data):
    calls = [call(arguments=text, call_id=f"c{n}") for n, text in enumerate(arguments)]
    events = [
        event({"role": "assistant"}),
        *(event({"content": part}) for part in data.draw(cut_up(content))),
    ]
    for index, made in enumerate(calls):
        events.append(
            event({"tool_calls": [{"index": index, "id": made["id"], "function": {"name": "ping"}}]})
        )
        for part in data.draw(cut_up(made["function"]["arguments"])):
            events.append(event({"tool_calls": [{"index": index, "function": {"arguments": part}}]}))
    body = b": hello\n\n".join([*events, event({}, "stop")]).replace(b"\\u2028", "\u2028".encode())
    whole = completion(assistant(content, *calls), "stop", usage=None)
    assert summary(exchange(reply=body.replace(b"\n", newline))) == summary(exchange(reply=whole))


KEYS = st.sampled_from(
    [
        "messages",
        "tools",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "parameters",
        "content",
        "role",
        "choices",
        "message",
        "delta",
        "index",
        "finish_reason",
        "usage",
        "error",
        "type",
        "tool_choice",
        "id",
        "prompt_tokens",
        "logprobs",
        "properties",
        "description",
    ]
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["", "ping", "assistant", "stop", "{", HERMES])
)
ODD = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


@given(st.dictionaries(KEYS, ODD), st.dictionaries(KEYS, ODD), st.dictionaries(KEYS, ODD), st.booleans())
def test_any_shape_of_body_gets_a_verdict(sent, reply, message, streamed):
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}], **reply}).encode()
    assert classify(exchange({**request(), **sent}, b"data: " * streamed + body)).outcome in NAMES


@pytest.mark.parametrize(
    ("path", "advice"), [("/chat/completions", "ends in `/v1`"), ("/v1/api/chat", "has no `/v1`")]
)
def test_a_bare_404_advises_the_base_url_of_its_own_api(path, advice):
    assert advice in classify(exchange(reply=b"404 page not found", status=404, path=path)).diagnosis.fix
