"""Decoding a reply and encoding its events gives the same bytes, however they are cut."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.channels.test_restore import TEXTS, cut
from tests.support import protocols, wire
from tests.support.restoring import Restoring, rewritten
from toolglass_adapters.protocols import CHAT, PROTOCOLS, protocol_for
from toolglass_adapters.protocols.chat.joining import with_pieces_joined

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol.name)
CAPTURED = [
    (protocol, one.response_body)
    for one in map(wire.recorded, wire.RECORDS)
    if (protocol := protocol_for(one.method, one.path)) and protocol.framing.is_stream(one.response_body)
]
SIZES = st.lists(st.integers(1, 9) | st.integers(1, 900), min_size=1, max_size=5)
CALLS = st.lists(st.just(("c", "ping", {"host": "é", "tries": 10**30 + 1})), max_size=2)
JUNK = st.sampled_from([b": ping\n\n", b"\n", b"\r\n\r\n", b"data: {\n\n", b"data: 7\n\n", b"{}\n", b"\xff"])


@st.composite
def streams(draw, protocol):
    """A real stack's stream or a written one, perhaps with other line ends, junk, a gap or no end."""
    real = st.sampled_from([body for own, body in CAPTURED if own is protocol])
    parts = st.builds(cut, TEXTS, SIZES)
    written = st.builds(lambda *given: b"".join(protocols.reply(protocol.name, *given, True)), parts, CALLS)
    events = protocol.framing.framer().feed(draw(real | written))
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(events)))
        events[at : at + draw(st.integers(0, 2))] = draw(st.lists(JUNK, max_size=1))
    body = b"".join(events).replace(b"\n", draw(st.sampled_from([b"\n", b"\n", b"\r\n"])))
    return body[: draw(st.none() | st.integers(0, len(body)))]


@each_protocol
@settings(max_examples=150)
@given(data=st.data(), sizes=SIZES)
def test_decoding_and_encoding_gives_the_same_bytes_and_the_same_reply(protocol, data, sizes):
    body, decoder, encoder = data.draw(streams(protocol)), protocol.decoder(), protocol.encoder({})
    events = [event for packet in [*cut(body, sizes), b""] for event in decoder.feed(packet)]
    assert b"".join(map(encoder.write, events)) == body
    if protocol.framing.is_stream(body):
        assert decoder.reply() == protocol.read_reply(body)


@each_protocol
@settings(max_examples=150)
@given(data=st.data(), sizes=SIZES, holding=st.sampled_from(["text", "calls", "all"]))
def test_holding_changes_no_byte_unless_it_restores_a_call(protocol, data, sizes, holding):
    body = data.draw(streams(protocol))
    passed = Restoring(rewritten("rescue", protocol, protocols.request(protocol.name)), holding).stream(
        cut(body, sizes)
    )
    before, after = (decoder := protocol.decoder()).read_body(body), protocol.read_reply(passed)
    assert passed == body or len(after.calls) > len(before.calls) or decoder.is_misnumbered


@each_protocol
@pytest.mark.parametrize("streamed", [False, True])
def test_an_integer_keeps_every_digit(protocol, streamed):
    arguments = {"n": 10**30 + 1, "list": [-(2**64) - 1]}
    body = wire.as_bytes(protocols.reply(protocol.name, [], [("c", "ping", arguments)], streamed))
    [read] = protocol.read_reply(body).calls
    assert (read.arguments, type(read.arguments["n"])) == (arguments, int)


CHOICES = [
    b'{"index":0,"delta":{"content":"%b"},"logprobs":null}',
    b'{"index":0,"delta":{"role":"assistant","content":"","reasoning":"%b"}}',
    b'{"index":0,"delta":{"reasoning_content":"%b"}}',
    b'{"index":0,"delta":{"role":null,"content":"%b","reasoning_content":null}}',
    b'{"delta":{"role":null,"tool_calls":[{"id":null,"index":0,"function":{"name":null,"arguments":"%b"}}]}}',
    b'{"index":1,"delta":{"content":"%b"}}',
    b'{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"%b"}}]}}',
    b'{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"%b","name":"ping"}}]}}',
    b'{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"%b"}}],"content":"hi"}}',
    b'{"index":0,"delta":{"content":"assistant","reasoning":"%b"}}',
    b'{"index":0,"delta":{"content":"%b"},"logprobs":{"content":[{"token":"a"}]}}',
    b'{"index":1,"delta":{"content":"%b"}},{"index":0,"delta":{"content":"again"}}',
]
PIECES = st.sampled_from(
    [
        b"",
        b"a",
        b"{",
        b"{}",
        b'\\"}',
        b"\\n",
        b"\\u00e9",
        b"\\ud83d",
        b"\\ude00",
        b"\xc3",
        b"\xa9",
        b"\\",
        b'"',
        b"\t",
    ]
)


def chat_stream(runs):
    choices = [
        b'{"delta":{"role":"assistant"}}',
        *(choice % piece for choice, pieces in runs for piece in pieces),
    ]
    return b"".join(b'data: {"id":"a","choices":[%b]}\n\n' % choice for choice in choices)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(CHOICES), st.lists(PIECES, max_size=4)), max_size=4))
def test_joining_the_pieces_of_a_stream_leaves_its_reply_the_same(runs):
    body, decoder = chat_stream(runs), CHAT.decoder()
    decoder.feed(body)
    assert CHAT.read_reply(body) == decoder.reply()


@pytest.mark.parametrize("choice", CHOICES[:7])
def test_a_run_of_pieces_becomes_one_event(choice):
    assert with_pieces_joined(chat_stream([(choice, [b"a", b"\\n", b"c"])])) == chat_stream(
        [(choice, [b"a\\nc"])]
    )
