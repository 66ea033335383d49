"""However a stream is cut, `raw` and `auto` give the harness the same text and calls."""

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.channels.test_restore import SIZES, TEXTS, cut
from tests.support import protocols, wire
from tests.support.apis import EveryApi, is_generation
from tests.support.auto import auto
from tests.support.restoring import Restoring, rewritten
from toolglass_adapters.dialects.reasoning import ReasoningSplitter
from toolglass_adapters.model.turn import Call, Reply
from toolglass_adapters.protocols import CHAT, PROTOCOLS

RIGHT = Call("ping", {"host": " db1"})
MARKS = st.sampled_from(
    ["<think>", "</think>", "</thi", "<|channel|>final<|message|>", "<|return|>", "\n", "So", "<"]
)


def gist(protocol, body):
    reply = protocol.read_reply(body)
    return (
        reply.reasoning,
        reply.content,
        [(call.name, call.arguments) for call in reply.calls],
        bool(reply.finish),
    )


def held(protocol, channel="rescue"):
    return Restoring(rewritten(channel, protocol, protocols.request(protocol.name)), "calls")


def split(prompt, pieces):
    splitter = ReasoningSplitter(prompt)
    steps = [*map(splitter.feed, pieces), splitter.feed("", final=True)]
    return tuple("".join(side) for side in zip(*steps, strict=True))


@pytest.mark.parametrize(
    ("prompt", "said", "expected"),
    [
        ("assistant\n<think>\n", "Hm.\n</think>\n\nHi.", ("Hm.\n", "Hi.")),
        ("assistant\n<think>\n\n</think>\n\n", " Hi.", ("", " Hi.")),
        ("assistant\n", "<think>\nHm.", ("Hm.", "")),
        (
            "<|start|>assistant",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi.<|return|>",
            ("Hm.", "Hi."),
        ),
    ],
)
def test_reasoning_is_told_from_the_answer(prompt, said, expected):
    assert split(prompt, [said]) == split(prompt, said) == expected


@given(st.sampled_from(["", "<think>"]), st.lists(MARKS, max_size=8).map("".join), SIZES)
def test_splitting_does_not_depend_on_the_cuts(prompt, said, sizes):
    assert split(prompt, cut(said, sizes)) == split(prompt, [said])


@given(st.sampled_from(PROTOCOLS), TEXTS, SIZES, SIZES, st.booleans())
def test_a_held_stream_gives_the_same_for_any_cuts(protocol, text, tokens, packets, is_repaired):
    def through(parts, sizes):
        events = b"".join(protocols.reply(protocol.name, parts, [("c", "uptime", {})], streamed=True))
        stream = held(protocol)
        passed = stream.feed(cut(events, sizes))
        assert b"uptime" not in passed
        if not is_repaired:
            return gist(protocol, passed + stream.close())
        reply = Reply(content=text, calls=[RIGHT])
        rest = stream.hold.end_with(reply) if passed else protocol.encoder({"model": "m"}).stream(reply)
        return gist(protocol, passed + rest)[2:]

    assert through(cut(text, tokens), [9 * size for size in packets]) == through(cut(text, [10**6]), [10**6])


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol.name)
def test_a_written_reply_is_the_same_whole_and_streamed(protocol):
    reply = Reply(reasoning="Hm.", content="On it.", calls=[RIGHT])
    for write in (protocol.encoder.whole, protocol.encoder.stream):
        body = write(protocol.encoder({"model": "m"}), reply)
        assert gist(protocol, body) == ("Hm.", "On it.", [("ping", {"host": " db1"})], True)


def test_text_beside_a_held_call_keeps_its_place():
    stream = held(CHAT)
    deltas = [{"content": "One. "}, {"content": "Two. ", "tool_calls": [wire.call()]}, {"content": "Three."}]
    passed = stream.feed(map(wire.event, deltas))
    assert CHAT.read_reply(passed + stream.close()).content == "One. Two. Three."


@pytest.mark.parametrize(
    ("protocol", "closing"),
    [(PROTOCOLS[1], b"event: response.output_item.done"), (PROTOCOLS[2], b"event: content_block_stop")],
)
def test_reasoning_that_broke_off_is_closed_before_the_calls(protocol, closing):
    first, stream = protocol.encoder({"model": "m"}), held(protocol)
    passed = stream.feed([first.start() + first.reasoning("Hm.")])
    rest = stream.hold.end_with(Reply(calls=[RIGHT]))
    assert rest.startswith(closing)
    assert b'"content":"Hm."' not in rest
    assert gist(protocol, passed + rest) == ("Hm.", "", [("ping", {"host": " db1"})], True)


def test_reasoning_does_not_wait_behind_white_space():
    events = [wire.event({"content": "\n"}), wire.event({"reasoning": "Hm."})]
    assert held(CHAT).feed(events) == b"".join(events)


@pytest.mark.parametrize("fails", [False, True])
def test_what_waited_only_behind_held_text_is_kept_when_the_ending_is_replaced(fails):
    stream = held(CHAT)
    deltas = [{"content": "Hi "}, {"reasoning": "One. ", "content": "see <tool_"}, {"reasoning": "Two."}]
    passed = stream.feed([*map(wire.event, deltas), b'data: {"choi'])
    stream.hold.feed(stream.decoder.feed(b""))
    rest = (
        stream.hold.end_in_error(wire.error("No.")) if fails else stream.hold.end_with(Reply(calls=[RIGHT]))
    )
    text, calls = ("Hi see <tool_", []) if fails else ("Hi ", [("ping", {"host": " db1"})])
    assert gist(CHAT, passed + rest) == ("One. Two.", text, calls, not fails)


def test_rewritten_text_stays_behind_the_reasoning_of_its_event():
    body = held(CHAT, "constrained").feed([wire.event({"reasoning": "Hm.", "content": '{"answer": "Hi'})])
    assert body.index(b"Hm.") < body.index(b"Hi")


@pytest.mark.parametrize("channel", ["auto", "rescue"])
def test_the_sdk_reads_text_and_a_call_to_which_ollama_gave_one_number(upstream, channel):
    events = protocols.reply("responses", ["On it."], [("c", "ping", {"host": "db1"})], streamed=True)
    closes_the_text = (b"text.done", b"part.done", b'item.done", "sequence_number": 6')
    kept = (one for one in events if not any(mark in one for mark in closes_the_text))
    as_ollama = [one.replace(b'"output_index": 1', b'"output_index": 0') for one in kept]
    script = lambda peer, seen: peer.stream(as_ollama) if is_generation(seen) else EveryApi()(peer, seen)  # noqa: E731
    with (
        auto(upstream, script) as proxy,
        openai.OpenAI(base_url=f"{proxy.url}/channel/{channel}/v1", api_key="none") as client,
        client.responses.stream(**protocols.request("responses")) as stream,
    ):
        done = [(one.output_index, one.item.type) for one in stream if one.type.endswith("output_item.done")]
        assert (done, stream.get_final_response().output_text) == (
            [(0, "message"), (1, "function_call")],
            "On it.",
        )
