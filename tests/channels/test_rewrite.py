import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import restoring
from tests.support.wire import TOOLS, as_bytes, assistant, call, request, result, user
from toolglass.channels import BUILT_IN
from toolglass.config.settings import CustomChannel
from toolglass_adapters.dialects import read_text
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.editing import RewriteError

SYSTEM = {"role": "system", "content": "Be brief."}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
HISTORY = [
    SYSTEM,
    user([{"type": "text", "text": "Are these up?"}, IMAGE]),
    assistant("Checking.", call(call_id="a"), call("uptime", "", "b")),
    result("3 days", "b"),
    result("up", "a"),
    user("And db2?"),
]


def sent(channel, body):
    sent = restoring.rewritten(channel, CHAT, body).sent.body
    return None if sent == as_bytes(body) else json.loads(sent)


def with_schema(schema, **fields):
    return request(tools=[{"type": "function", "function": {"name": "f", "parameters": schema}}], **fields)


@pytest.mark.parametrize("channel", BUILT_IN)
def test_a_request_with_no_tools_and_no_tool_history_is_not_rewritten(channel):
    planned = restoring.rewritten(channel, CHAT, body := json.dumps(request(tools=[]), indent=1).encode())
    assert (planned.sent.body, planned.new_restorer) == (body, None)


def test_hint_keeps_the_tools_and_the_history():
    body = request(*HISTORY, tool_choice="required")
    rewritten = sent("hint", body)
    assert rewritten["messages"][0]["content"].startswith("Be brief.\n\n")
    assert {**rewritten, "messages": [SYSTEM, *rewritten["messages"][1:]]} == body
    assert sent("rescue", body) is None


@pytest.mark.parametrize("channel", ["text", "constrained"])
def test_history_becomes_text_in_the_hints_format_and_roles_alternate(channel):
    messages = sent(channel, request(*HISTORY))["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert all(set(message) == {"role", "content"} for message in messages)
    assert messages[1] == HISTORY[1]
    written = read_text(messages[2]["content"], "", CHAT.read_request(request()).tools).calls
    assert [(made.name, made.arguments) for made in written] == [("ping", {"host": "db1"}), ("uptime", {})]
    assert ("<tool_call>" in messages[0]["content"]) == (written[0].dialect == "hermes")
    assert messages[3]["content"] == "Result of uptime:\n3 days\n\nResult of ping:\nup\n\nAnd db2?"


def test_results_keep_their_parts_and_find_their_tools_without_ids():
    calls = assistant(None, call(call_id=""), call("uptime", "{}", ""))
    messages = sent("text", request(user("Go"), calls, result([IMAGE], ""), result("3", ""), tools=[]))[
        "messages"
    ]
    assert [part.get("text", part) for part in messages[2]["content"]] == [
        "Result of ping:\n",
        IMAGE,
        "\n\nResult of uptime:\n3",
    ]


@pytest.mark.parametrize("channel", ["hint", "text", "constrained"])
def test_the_hint_holds_whole_schemas_and_is_the_same_on_every_turn(channel):
    first = sent(channel, request(*HISTORY[:2], tool_choice="required"))["messages"][0]
    assert first == sent(channel, request(*HISTORY))["messages"][0]
    for offered in TOOLS:
        assert json.dumps(offered["function"]["parameters"], separators=(",", ":")) in first["content"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tool_choice": "required"}, "must call a tool"),
        ({"tool_choice": "none"}, "Do not call"),
        ({"tool_choice": {"type": "function", "function": {"name": "uptime"}}}, "must call the tool uptime"),
        ({"parallel_tool_calls": False}, "at most one call"),
    ],
)
def test_tool_choice_and_parallel_become_instructions(fields, words):
    rewritten = sent("text", request(**fields))
    assert set(rewritten) == {"model", "messages"}
    assert words in json.dumps(rewritten)


def fits(body, reply, channel="constrained"):
    schema = sent(channel, body)["response_format"]["json_schema"]["schema"]
    return jsonschema_rs.is_valid(schema, reply)


def test_constrained_binds_each_tools_own_arguments_and_allows_an_answer():
    ping, answer = {"name": "ping", "arguments": {"host": "a"}}, {"answer": "Up."}
    assert [fits(request(), reply) for reply in (ping, answer, {**ping, "arguments": {}})] == [
        True,
        True,
        False,
    ]
    assert [fits(request(tool_choice="required"), reply) for reply in (ping, answer)] == [True, False]
    assert [fits(request(tool_choice="none"), reply) for reply in (ping, answer)] == [False, True]
    assert not fits(request(tool_choice={"type": "function", "function": {"name": "uptime"}}), ping)
    paper = CustomChannel(base="constrained", constraint="names").built("paper")
    assert [fits(request(), reply, paper) for reply in ({**ping, "arguments": {}}, answer)] == [True, False]


def test_references_still_hold_inside_the_constraint():
    properties = {"$defs": {"$ref": "#/$defs/a~1b"}, "child": {"$ref": "#"}}
    body = with_schema({"type": "object", "properties": properties, "$defs": {"a/b": {"type": "integer"}}})
    assert fits(body, {"name": "f", "arguments": {"$defs": 1, "child": {"$defs": 2}}})
    assert not fits(body, {"name": "f", "arguments": {"child": {"$defs": "2"}}})


def test_a_custom_channel():
    custom = CustomChannel(
        base="text",
        hint_template="Tools: {tools} {other}",
        hint_place="user",
        set={"temperature": 0},
        remove=["seed"],
        restore=False,
    ).built("mine")
    body = request(SYSTEM, user("Go"), seed=1, temperature=1)
    rewritten = sent(custom, body)
    assert (rewritten["messages"][0], rewritten["temperature"], "seed" in rewritten) == (SYSTEM, 0, False)
    assert rewritten["messages"][1]["content"].startswith('Tools: {"name":"ping"')
    assert rewritten["messages"][1]["content"].endswith(" {other}\n\nGo")
    assert restoring.rewritten(custom, CHAT, body).new_restorer is None


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (b"{", "not JSON"),
        (b'{"tools": [], "x": 1e999}', "not JSON"),
        (b"[]", "not a JSON object"),
        ({**request(), "messages": "Hi"}, "`messages` is not a list"),
        (request(tools=None, functions=[{"name": "f"}]), "`functions`"),
        (request(response_format={"type": "json_object"}), "of its own"),
        (request(tool_choice={"type": "function", "function": {"name": "nope"}}), "nope"),
        (with_schema({"$ref": "https://example.com/schema"}), "not inside it"),
    ],
)
def test_what_cannot_be_rewritten_is_refused_with_the_reason(body, why):
    with pytest.raises(RewriteError, match=why):
        sent("constrained", body)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(2**80 + 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(st.characters())
    | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
EXTRAS = st.dictionaries(
    st.sampled_from(["seed", "stop", "stream", "x"]) | st.text().map("_{}".format), VALUES, max_size=4
)


@given(st.sampled_from(["hint", "text", "constrained"]), EXTRAS, EXTRAS)
def test_every_field_that_the_channel_does_not_own_is_kept(channel, top, per_message):
    body = json.loads(as_bytes(request(*({**message, **per_message} for message in HISTORY), **top)))
    rewritten = sent(channel, body)
    owned = {"messages", "tools", "response_format"}
    assert {k: v for k, v in rewritten.items() if k not in owned} == {
        k: v for k, v in body.items() if k not in owned
    }
    extras = json.loads(as_bytes(per_message))
    assert all({key: message[key] for key in extras} == extras for message in rewritten["messages"])
    assert rewritten["messages"][1] == body["messages"][1]
