"""Whatever a stack makes of the witness's addition, the harness gets what it would have got without it."""

import json
import threading

import anthropic
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import protocols, wire
from tests.support.running import eventually
from tests.support.witnessed import CALL, SAID, ask, generations, ollama, stored, with_tokens
from toolglass.witness.asking import asking_for
from toolglass.witness.reading import ReplyReader, output_of
from toolglass_adapters.protocols import PROTOCOLS
from toolglass_adapters.stacks import STACKS

PLAIN = wire.completion(CALL, usage=(300, len(SAID)), system_fingerprint="fp_ollama")


def willing(peer, seen):
    peer.reply(with_tokens(CALL, SAID) if seen.json().get("logprobs") else PLAIN)


def test_a_label_turns_it_on_or_off_for_one_request(upstream, serve):
    upstream.script = ollama(willing)
    proxy = serve(witness=False)
    untouched = ask(proxy)
    assert [seen.body for seen in upstream.requests if seen.method == "POST"] == [untouched.request.content]
    assert stored(proxy, untouched).row["basis"] == "wire"
    assert stored(proxy, ask(proxy, "/witness/on")).row["said"] == SAID
    assert len(proxy.report().groups) == 1
    proxy = serve(db="other.db")
    assert stored(proxy, ask(proxy, "/witness/off")).row["said"] is None
    assert ask(proxy, "/witness/maybe").status_code == 400


def test_a_request_without_tools_goes_as_it_came(upstream, serve):
    upstream.script = ollama(willing)
    reply = ask(serve(), tools=[])
    assert [seen.body for seen in upstream.requests if seen.method == "POST"] == [reply.request.content]


@pytest.mark.parametrize(
    "balk",
    [
        lambda peer: peer.reply(wire.error("logprobs is not supported with tools"), 400),
        lambda peer: peer.reply(wire.error("something went wrong"), 500),
        lambda peer: peer.reply(b"<html>Hello</html>"),
        lambda peer: peer.write(b"nonsense\r\n\r\n"),
        lambda peer: peer.hang_up(),
        lambda peer: peer.wait_for_hang_up(),
    ],
    ids=["refuses", "fails", "no reply of the API", "not HTTP", "hangs up", "hangs"],
)
def test_a_stack_that_balks_is_asked_again_without_the_addition_and_then_never_with(upstream, serve, balk):
    upstream.script = ollama(
        lambda peer, seen: balk(peer) if "logprobs" in seen.json() else peer.reply(PLAIN)
    )
    proxy = serve()
    first, second = ask(proxy), ask(proxy)
    assert first.json() == second.json() == PLAIN
    assert generations(upstream)[-2:] == [wire.request()] * 2
    row = stored(proxy, first).row
    assert (row["outcome"], row["blame"], row["basis"]) == ("valid_call", None, "wire")
    assert "call_altered" in row["unchecked"]


def test_an_error_that_is_not_the_additions_does_not_turn_the_witness_off(upstream, serve):
    def chat(peer, seen):
        return peer.reply(wire.error("bad role"), 400) if seen.json().get("user") else willing(peer, seen)

    upstream.script = ollama(chat)
    proxy = serve()
    assert ask(proxy, user="x").json() == wire.error("bad role")
    assert stored(proxy, ask(proxy)).row["said"] == SAID


def test_a_slow_stack_is_not_taken_for_one_that_hangs(upstream, serve):
    def chat(peer, seen):
        if "max_tokens" not in seen.json():
            eventually(lambda: len(generations(upstream)) == 3)
        willing(peer, seen)

    upstream.script = ollama(chat)
    proxy = serve()
    assert stored(proxy, ask(proxy)).row["said"] == SAID


def test_a_harness_that_gave_up_on_the_first_request_has_its_retry_sent_without_it(upstream, serve):
    gone = threading.Event()

    def chat(peer, seen):
        return peer.wait_for_hang_up() and gone.set() if "logprobs" in seen.json() else peer.reply(PLAIN)

    upstream.script = ollama(chat)
    proxy = serve()
    with pytest.raises(httpx.ReadTimeout):
        ask(proxy, timeout=1.5)
    assert gone.wait(20)
    assert ask(proxy).json() == PLAIN


def test_a_stack_that_hangs_on_every_question_holds_up_no_reply(upstream, serve):
    upstream.script = lambda peer, seen: (
        peer.reply(PLAIN) if seen.target == wire.CHAT else peer.wait_for_hang_up()
    )
    assert ask(serve(version_lookup=False), timeout=4).json() == PLAIN


@pytest.mark.parametrize(
    "nonsense", [7, {"content": "x"}, {"content": [{"token": "Goodbye"}, {"bytes": [-1]}]}]
)
def test_nonsense_for_tokens_accuses_nobody(upstream, serve, nonsense):
    noisy = PLAIN | {"choices": [PLAIN["choices"][0] | {"logprobs": nonsense}]}
    upstream.script = ollama(lambda peer, _seen: peer.reply(noisy))
    proxy = serve()
    reply = ask(proxy)
    row = stored(proxy, reply).row
    assert (reply.json(), row["blame"], row["said"]) == (PLAIN, None, None)


def test_anthropics_sdk_is_served_as_without_it_and_the_verdict_says_why(upstream, serve):
    body = protocols.reply("messages", [], [("c", "ping", {"host": "db1"})], streamed=False)
    asked = protocols.request("messages") | {"max_tokens": 50}
    upstream.script = lambda peer, seen: (
        peer.reply(body) if seen.target == "/v1/messages" else ollama(willing)(peer, seen)
    )
    proxy = serve()
    with anthropic.Anthropic(base_url=proxy.url, api_key="none") as client:
        assert client.messages.create(**asked).to_dict() == body
    assert [seen.json() for seen in upstream.requests if seen.method == "POST"] == [asked]
    assert proxy.show("last").row["basis"] == "wire"
    assert "does not show the raw output on this API" in json.dumps(proxy.show("last").as_json())


KEYS = st.sampled_from(
    [
        *(
            "choices",
            "delta",
            "message",
            "logprobs",
            "content",
            "token",
            "bytes",
            "id",
            "token_ids",
            "sglext",
        ),
        *("output_ids", "response", "output_messages", "tokens", "done", "error", "type", "tool_calls"),
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.dictionaries(KEYS, JUNK))
def test_no_reply_makes_the_reader_raise(event):
    for stack in STACKS:
        for protocol in (one for one in PROTOCOLS if one.name in stack.taps):
            asking = asking_for(stack, protocol, protocols.request(protocol.name), [])
            reader, data = ReplyReader(asking), json.dumps(event).encode()
            kept = reader.whole(data)
            reader.feed(data + b"\n" if protocol.event_per_line else b"data: %s\n\n" % data)
            assert isinstance(output_of(reader.pieces, asking, protocol.read_reply(kept)).text(), str)
