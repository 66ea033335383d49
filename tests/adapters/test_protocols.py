import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.channels.test_restore import HERMES, SIZES, TEXTS, cut
from tests.support import protocols, restoring, wire
from tests.support.protocols import PATHS
from tests.support.restoring import Restoring
from tests.verdicts.test_outcomes import ODD
from toolglass.episodes.keys import conversation_of
from toolglass.verdicts import classify
from toolglass.verdicts.outcomes import NAMES
from toolglass_adapters.protocols import PROTOCOLS
from toolglass_adapters.protocols.editing import RewriteError

BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}
PING = ("c1", "ping", {"host": "db1"})
each_protocol = pytest.mark.parametrize("name", BY_NAME)


def verdict(name, reply, sent=None, **fields):
    return classify(
        wire.exchange(sent or protocols.request(name), wire.as_bytes(reply), path=PATHS[name], **fields)
    )


def said(name, body):
    reply = BY_NAME[name].read_reply(wire.as_bytes(body))
    return reply.content, [(call.name, call.arguments) for call in reply.calls], reply.finish


def planned(name, channel, body=None):
    return restoring.rewritten(channel, BY_NAME[name], body or protocols.request(name))


@each_protocol
def test_one_conversation_reads_the_same_in_every_protocol(name):
    read, chat = (BY_NAME[one].read_request(protocols.request(one, True)) for one in (name, "chat"))
    assert (read.tools, conversation_of(read), read.follows_result) == (
        chat.tools,
        conversation_of(chat),
        True,
    )


@each_protocol
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("parts", "calls", "outcome"),
    [
        (["On ", "it."], [PING, ("c2", "uptime", {})], "valid_call"),
        ([], [("c1", "ping", {"host": 1})], "invalid_arguments"),
        ([], [("c1", "nope", {})], "unknown_tool"),
        (wire.pieces(HERMES, 4), [], "text_call"),
        (["Hello"], [], "prose"),
        ([], [], "empty"),
    ],
)
def test_outcomes_do_not_depend_on_the_protocol(name, streamed, parts, calls, outcome):
    found = verdict(name, protocols.reply(name, parts, calls, streamed))
    assert (found.outcome, set(found.flags) - {"output_swallowed"}) == (outcome, set())


@each_protocol
def test_unknown_events_are_skipped_and_a_stream_that_just_stops_is_an_error(name):
    events = protocols.reply(name, ["Hel", "lo"], [PING], streamed=True)
    odd = (
        b'{"news": 1}\nnot json\n'
        if name == "ollama"
        else b'event: news\ndata: {"type": "news"}\n\ndata: {\n\n'
    )
    assert verdict(name, [events[0], odd, *events[1:]]).outcome == "valid_call"
    assert verdict(name, events[:-2]).outcome == "server_error"
    assert verdict(name, events[:-2], ending="client_abort").outcome == "client_abort"
    assert any(marker in events[-1] for marker in BY_NAME[name].end_markers)


@pytest.mark.parametrize(
    ("name", "tools", "key", "items"),
    [
        (
            "responses",
            [{"type": "web_search_preview"}],
            "output",
            [{"type": "web_search_call", "action": {}}],
        ),
        (
            "responses",
            [{"type": "custom", "name": "sh"}],
            "output",
            [{"type": "custom_tool_call", "name": "sh", "input": "ls"}],
        ),
        (
            "messages",
            [{"type": "bash_20250124", "name": "bash"}],
            "content",
            [{"type": "tool_use", "name": "bash", "input": {}}],
        ),
        (
            "messages",
            [{"type": "mcp_toolset"}],
            "content",
            [{"type": "mcp_tool_use", "name": "x", "input": {}}],
        ),
    ],
)
def test_built_in_and_freeform_tools_are_not_failures(name, tools, key, items):
    found = verdict(name, {**protocols.reply(name), key: items}, {**protocols.request(name), "tools": tools})
    assert (found.outcome, found.flags, found.rate_facts.delivered) == ("valid_call", {}, True)


@each_protocol
def test_text_and_constrained_translate_each_protocols_history(name):
    original = {**protocols.request(name, True), "x_other": {"kept": 1}}
    rewritten = json.loads(planned(name, "text", original).sent.body)
    read = BY_NAME[name].read_request(rewritten)
    assert (rewritten["x_other"], "tools" in rewritten) == ({"kept": 1}, False)
    assert [(one.role, one.calls) for one in read.messages] == [
        (r, []) for r in ("system", "user", "assistant", "user")
    ]
    assert read.messages[0].text.startswith("Be brief.\n\nYou are provided")
    assert [one.text for one in read.messages[2:]] == [f"Wait.\n{HERMES}", "Result of ping:\nup"]
    assert name != "responses" or rewritten["input"][1]["type"] == "message"
    [added] = set(json.loads(planned(name, "constrained", original).sent.body)) - set(rewritten)
    assert (
        added
        == {"chat": "response_format", "responses": "text", "messages": "output_config", "ollama": "format"}[
            name
        ]
    )


def restored(name, channel, parts, calls=(), packets=(10**6,)):
    """The reply as the harness gets it, whole and streamed."""
    rewrite, body = planned(name, channel), wire.as_bytes(protocols.reply(name, parts, calls, streamed=True))
    return Restoring(rewrite).whole(protocols.reply(name, parts, calls)), Restoring(rewrite).stream(
        cut(body, packets)
    )


@settings(max_examples=400)
@given(st.sampled_from(list(BY_NAME)), st.sampled_from(["text", "constrained"]), TEXTS, SIZES, st.booleans())
def test_restoring_agrees_across_protocols_whole_and_streamed(name, channel, text, sizes, with_native):
    calls = [("c9", "uptime", {})] * with_native
    whole, streamed = restored(name, channel, cut(text, sizes), calls, [9 * size for size in sizes])
    assert said(name, whole) == said(name, streamed)
    assert said(name, whole)[:2] == said("chat", restored("chat", channel, [text], calls)[0])[:2]
    events = [event for _, event in BY_NAME[name].framing.contents(streamed)]
    if name == "responses":  # clients build their view from the deltas, by position
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert (
            "".join(e["delta"] for e in events if e["type"] == "response.output_text.delta")
            == said(name, whole)[0]
        )
    for opens, closes, key in (
        ("output_item.added", "output_item.done", "output_index"),
        ("block_start", "block_stop", "index"),
    ):
        edges = [event[key] for event in events if event.get("type", "").endswith((opens, closes))]
        assert edges == [index // 2 for index in range(len(edges))]


@each_protocol
def test_a_stream_with_nothing_to_restore_keeps_its_bytes(name):
    original = protocols.reply(name, ["Hello", " there."], [PING], streamed=True)
    assert restored(name, "rescue", ["Hello", " there."], [PING])[1] == wire.as_bytes(original)


@each_protocol
def test_a_stream_that_breaks_gives_back_what_was_held(name):
    events = protocols.reply(name, [HERMES], streamed=True)
    arrived = events[: 1 + next(n for n, data in enumerate(events) if b"tool_call>" in data)]
    assert said(name, Restoring(planned(name, "text")).stream(arrived)) == (HERMES, [], None)


@each_protocol
def test_toolglasss_own_errors_take_the_callers_shape(proxy, name):
    body = proxy.client.post("/channel/nope" + PATHS[name], json=protocols.request(name)).json()
    assert "no channel 'nope'" in (body["error"] if name == "ollama" else body["error"]["message"])
    assert (body.get("type") == "error") == (name == "messages")


def spoil(value, path, odd):
    """Replaces one part of a JSON value, chosen by `path`."""
    if not path or not value or not isinstance(value, dict | list):
        return odd
    key = (list(value) if isinstance(value, dict) else range(len(value)))[path[0] % len(value)]
    copy = value.copy()
    copy[key] = spoil(value[key], path[1:], odd)
    return copy


@settings(max_examples=500)
@given(
    st.sampled_from(list(BY_NAME)),
    st.lists(st.integers(0, 20), min_size=1, max_size=5),
    ODD,
    st.integers(0, 30),
)
def test_one_odd_field_anywhere_raises_nothing(name, path, odd, position):
    sent, whole = (
        spoil(protocols.request(name, True), path, odd),
        spoil(protocols.reply(name, [HERMES], [PING]), path, odd),
    )
    events = protocols.reply(name, [HERMES], [PING], streamed=True)
    position %= len(events) - 1
    before, _, rest = events[position].partition(b"{")
    events[position] = (
        before + json.dumps(spoil(json.loads(b"{" + rest), path, odd)).encode() + rest[len(rest.rstrip()) :]
    )
    assert {verdict(name, body, sent).outcome for body in (wire.as_bytes(whole), events)} <= set(NAMES)
    assert Restoring(planned(name, "text")).whole(json.dumps(whole).encode())
    assert Restoring(planned(name, "text")).stream(events)
    with contextlib.suppress(RewriteError):
        planned(name, "constrained", sent)
