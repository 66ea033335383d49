"""Whatever a stack makes of the witness's addition, the harness gets what it would have got without it."""

import json

import anthropic
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import protocols, wire
from tests.support.apis import EveryApi, every_way, got, post
from tests.support.running import cli, eventually
from tests.support.stack import Stack
from tests.support.witnessed import CALL, SAID, ask, generations, llamacpp, ollama, stack, stored, with_tokens
from toolglass.channels.incoming import Incoming
from toolglass.witness.reading import TapReader, tokens_of
from toolglass.witness.tapping import tapped_for
from toolglass_adapters.protocols import PROTOCOLS
from toolglass_adapters.stacks import STACKS

PLAIN = wire.completion(CALL, usage=(300, len(SAID)), system_fingerprint="fp_ollama")
FIELD = map(json.loads, (wire.DATA / "field.jsonl").read_text().splitlines())
REFUSAL = next(record for record in FIELD if record["id"] == "ollama-logprobs-with-tools")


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


def real_refusal(peer):
    peer.reply(REFUSAL["response_body"].encode(), REFUSAL["status"])


BALKS = {
    "names it": (real_refusal, 1),
    "hangs": (lambda peer: peer.wait_for_hang_up(), 1),
    "fails": (lambda peer: peer.reply(wire.error("something went wrong"), 500), 2),
    "a known error": (lambda peer: peer.reply(wire.error("model runner has unexpectedly stopped"), 500), 2),
    "a gateway": (lambda peer: peer.reply(b"Forbidden", 403), 2),
    "in the stream": (lambda peer: peer.stream([b'data: {"error": {"message": "boom"}}\n\n']), 2),
    "no reply of the API": (lambda peer: peer.reply(b"<html>Hello</html>"), 2),
    "not HTTP": (lambda peer: peer.write(b"nonsense\r\n\r\n"), 2),
    "hangs up": (lambda peer: peer.hang_up(), 2),
}


@pytest.mark.parametrize(("balk", "times"), BALKS.values(), ids=BALKS)
def test_a_stack_that_balks_is_asked_again_without_the_addition_and_then_never_with(
    upstream, serve, balk, times
):
    upstream.script = ollama(
        lambda peer, seen: balk(peer) if "logprobs" in seen.json() else peer.reply(PLAIN)
    )
    proxy = serve()
    replies = [ask(proxy) for _ in range(3)]
    assert [reply.json() for reply in replies] == [PLAIN] * 3
    assert sum("logprobs" in body and "max_tokens" not in body for body in generations(upstream)) == times
    row = stored(proxy, replies[0]).row
    assert (row["outcome"], row["blame"], row["basis"]) == ("valid_call", None, "wire")
    assert "call_altered" in row["unchecked"]


@every_way
@pytest.mark.parametrize("channel", ["native", "auto"])
def test_a_call_that_arrives_direct_arrives_where_logprobs_are_refused(
    upstream, serve, api, streamed, channel
):
    stack = EveryApi(parsed=[("c", "ping", {"host": "db1"})])
    upstream.script = lambda peer, seen: (
        real_refusal(peer) if b'"logprobs"' in seen.body else stack(peer, seen)
    )
    proxy = serve()
    assert [got(post(proxy, api, streamed, channel), api)[1] for _ in range(3)] == [
        [("ping", {"host": "db1"})]
    ] * 3
    assert proxy.report().findings == []


def test_doctor_does_not_take_a_refusal_of_logprobs_for_one_of_tools(upstream):
    stack = Stack("ollama")
    upstream.script = lambda peer, seen: (
        real_refusal(peer) if b'"logprobs"' in seen.body else stack(peer, seen)
    )
    assert cli("doctor", "--upstream", upstream.url, "--model", "m").status == 0


@pytest.mark.parametrize(
    "mishap",
    [lambda peer: peer.reply(wire.error("something went wrong"), 500), lambda peer: peer.hang_up()],
    ids=["a 500", "a closed connection"],
)
def test_a_passing_failure_does_not_turn_the_witness_off(upstream, serve, mishap):
    upstream.script = ollama(
        lambda peer, seen: mishap(peer) if len(generations(upstream)) in (1, 4) else willing(peer, seen)
    )
    proxy = serve()
    first, second, _, fourth = (ask(proxy) for _ in range(4))
    assert [stored(proxy, reply).row["said"] for reply in (first, second, fourth)] == [None, SAID, SAID]
    assert "refused" not in json.dumps(stored(proxy, first).as_json())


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


@pytest.mark.parametrize(("hang_ups", "said"), [(1, SAID), (2, None)])
def test_only_a_second_hang_up_has_one_request_sent_without_the_addition(upstream, serve, hang_ups, said):
    gone = []

    def chat(peer, seen):
        return gone.append(peer.wait_for_hang_up()) if seen.json().get("user") else willing(peer, seen)

    upstream.script = ollama(chat)
    proxy = serve()
    for done in range(hang_ups):
        with pytest.raises(httpx.ReadTimeout):
            ask(proxy, timeout=1, user="impatient")
        eventually(lambda done=done: len(gone) > done)
    assert [stored(proxy, ask(proxy)).row["said"] for _ in range(2)] == [said, SAID]


@pytest.mark.parametrize(
    "pages",
    [
        {"/version": {"version": "2.1.0"}, "/v1/models": {"data": [{"id": "m", "owned_by": "acme"}]}},
        {"/api/version": {"build_date": "unknown", "commit": "abcd1234", "version": "0"}},
        {"/server_info": {"version": "3"}},
    ],
    ids=["any server", "llama-swap", "another"],
)
def test_a_version_alone_identifies_no_stack(upstream, serve, pages):
    upstream.script = stack(
        pages,
        lambda peer, seen: (
            peer.reply(wire.error("No."), 400) if seen.json().get("user") else peer.say(seen, CALL)
        ),
    )
    proxy = serve()
    replies = [ask(proxy, user="x"), ask(proxy), ask(proxy, "/channel/auto")]
    assert [seen.body for seen in upstream.requests if seen.method == "POST"] == [
        one.request.content for one in replies
    ]
    assert [stored(proxy, reply).row["stack"] for reply in replies] == [None] * 3


def test_a_reply_that_the_stack_signs_is_the_second_sign(upstream, serve):
    upstream.script = stack({"/api/version": {"version": "0.24.0"}}, willing)
    proxy = serve()
    assert [stored(proxy, ask(proxy)).row["said"] for _ in range(2)] == [None, SAID]


@pytest.mark.parametrize(
    ("script", "streamed"), [(ollama, False), (ollama, True), (llamacpp, False), (llamacpp, True)]
)
@pytest.mark.parametrize("channel", ["native", "auto"])
@pytest.mark.parametrize("shown", [slice(1), slice(-5)], ids=["one token", "most"])
def test_fewer_tokens_than_the_reply_counts_are_not_what_the_model_said(
    upstream, serve, script, streamed, channel, shown
):
    def speculating(peer, seen):
        body, reply = seen.json(), with_tokens(wire.assistant(""), SAID)
        logprobs = reply["choices"][0]["logprobs"]
        logprobs["content"] = logprobs["content"][shown]
        if not body.get("stream"):
            return peer.reply(reply)
        chunks = [{"choices": [{"delta": {"content": ""}, "logprobs": logprobs, "finish_reason": "stop"}]}]
        chunks += [{"choices": [], "usage": reply["usage"]}] * ("stream_options" in body)
        return peer.stream(
            [*(b"data: %s\n\n" % json.dumps(one).encode() for one in chunks), b"data: [DONE]\n\n"]
        )

    upstream.script = script(speculating)
    proxy = serve()
    reply = ask(proxy, f"/channel/{channel}", stream=streamed)
    assert not (streamed and b"usage" in reply.content)
    rows = proxy.sql("SELECT said, blame FROM v_exchanges")
    assert [row for row in rows if row["said"] is not None or row["blame"] == "model"] == []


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
    assert [seen.json() for seen in upstream.requests if seen.target == "/v1/messages"] == [asked]
    assert proxy.show("last").row["basis"] == "wire"
    assert "does not show it on this API" in json.dumps(proxy.show("last").as_json())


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
    for known in STACKS:
        for protocol in (one for one in PROTOCOLS if one.name in known.taps):
            sent = Incoming(protocol.path, protocol, wire.as_bytes(protocols.request(protocol.name)), [])
            tapped = tapped_for(known, sent)
            for body in (json.dumps(event).encode(), protocol.framing.write(event) * 2):
                reader, decoder = TapReader(tapped), protocol.decoder()
                reader.read(decoder.parse_body(body), decoder)
                assert isinstance(tokens_of(reader.pieces, tapped, decoder.reply()).text(), str)
