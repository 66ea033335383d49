"""Every kind of tool reaches the model on every channel, and its call comes back as that kind."""

import json

import pytest

from tests.support import protocols, restoring, wire
from tests.support.restoring import Restoring
from tests.support.stack import tagged
from toolglass.verdicts import classify
from toolglass_adapters.protocols import PROTOCOLS

BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}
GOAL = {"type": "function", "name": "get_goal", "parameters": {"type": "object"}}
PATCH = {"name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: HUNK+"}}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
KINDS = [
    (
        "responses",
        {"type": "namespace", "name": "goals", "tools": [GOAL]},
        "get_goal",
        {},
        {"namespace": "goals"},
    ),
    (
        "responses",
        {"type": "custom", **PATCH},
        "patch",
        {"input": "a\n"},
        {"type": "custom_tool_call", "input": "a\n"},
    ),
    (
        "responses",
        {"type": "shell"},
        "shell",
        {"commands": ["ls"]},
        {"type": "shell_call", "action": {"commands": ["ls"]}},
    ),
    ("responses", {"type": "apply_patch"}, "apply_patch", {"path": "a"}, {"operation": {"path": "a"}}),
    (
        "responses",
        SEARCH,
        "tool_search",
        {"query": "x"},
        {"type": "tool_search_call", "arguments": {"query": "x"}},
    ),
    (
        "chat",
        {"type": "custom", "custom": PATCH},
        "patch",
        {"input": "a"},
        {"custom": {"name": "patch", "input": "a"}},
    ),
    (
        "messages",
        {"type": "bash_20250124", "name": "bash"},
        "bash",
        {"command": "ls"},
        {"input": {"command": "ls"}},
    ),
]
LAST_CALL = {
    "responses": lambda body: body["output"][-1],
    "chat": lambda body: body["choices"][0]["message"]["tool_calls"][0],
    "messages": lambda body: body["content"][-1],
}


def rewritten(channel, name, asked):
    return restoring.rewritten(channel, BY_NAME[name], asked)


def shown(rewrite):
    return (rewrite.to_render or rewrite.sent).body.decode()


@pytest.mark.parametrize("channel", ["rescue", "hint", "text", "constrained", "raw"])
@pytest.mark.parametrize(("name", "tool", "called", "arguments", "expected"), KINDS)
def test_a_call_comes_back_as_its_kind(channel, name, tool, called, arguments, expected):
    asked = protocols.request(name) | {"tools": [tool]}
    rewrite, text = rewritten(channel, name, asked), tagged(called, **arguments)
    assert channel == "rescue" or called in shown(rewrite)
    sent = protocols.reply(name, [text])
    whole = Restoring(rewrite).whole(sent)
    assert LAST_CALL[name](json.loads(whole)).items() >= expected.items()
    streamed = Restoring(rewrite).stream(protocols.reply(name, wire.pieces(text, 5), streamed=True))
    for delivered in (whole, streamed):
        described = {
            "path": protocols.PATHS[name],
            "traits": rewrite.traits,
            "delivered_response_body": delivered,
        }
        assert classify(wire.exchange(asked, wire.as_bytes(sent), **described)).rate_facts.delivered


@pytest.mark.parametrize("channel", ["text", "raw"])
def test_their_history_is_worded_and_the_servers_own_tools_are_left_out(channel):
    history = [
        wire.user("Go"),
        {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "HUNK-1"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Patched."},
        {"type": "shell_call", "call_id": "b", "action": {"commands": ["make"]}},
        {"type": "shell_call_output", "call_id": "b", "output": [{"stdout": "Built.", "outcome": {}}]},
    ]
    tools = [{"type": "custom", **PATCH}, {"type": "shell"}, {"type": "web_search"}]
    rewrite = rewritten(channel, "responses", asked := {"model": "m", "input": history, "tools": tools})
    assert [
        word
        for word in ("start: HUNK+", "HUNK-1", "Patched.", "make", "Built.")
        if word not in shown(rewrite)
    ] == []
    assert [word for word in ("web_search", "custom_tool", "shell_call") if word in shown(rewrite)] == []
    reply = wire.as_bytes(protocols.reply("responses", ["Done."]))
    verdict = classify(wire.exchange(asked, reply, path="/v1/responses", traits=rewrite.traits))
    assert ("web_search" in verdict.flags["tools_left_out"], verdict.blame) == (True, None)


@pytest.mark.parametrize("tool", [KINDS[0], KINDS[1]])
def test_a_call_that_the_harness_cannot_run_is_not_delivered(tool):
    asked = protocols.request("responses") | {"tools": [tool[1]]}
    reply = wire.as_bytes(protocols.reply("responses", calls=[("c", tool[2], tool[3])]))
    assert not classify(wire.exchange(asked, reply, path="/v1/responses")).rate_facts.delivered
