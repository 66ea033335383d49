import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.restoring import Restoring, rewritten
from tests.support.wire import as_bytes, assistant, call, completion, event, request
from toolglass.channels.text_calls import weigh
from toolglass.verdicts import classify
from toolglass_adapters.dialects import read_text
from toolglass_adapters.protocols import CHAT

CALL = '{"name": "ping", "arguments": {"host": "db1"}}'
HERMES = f"<tool_call>\n{CALL}\n</tool_call>"
PING = ("ping", {"host": "db1"})
DONE = b"data: [DONE]\n\n"


def restorer(channel, **fields):
    return rewritten(channel, CHAT, request(**fields)).new_restorer


def seen(body):
    reply = CHAT.read_reply(body)
    return reply.content, [(made.name, made.arguments) for made in reply.calls], reply.finish_reason


def whole(message, channel="text", finish=None, **fields):
    return Restoring(rewritten(channel, CHAT, request(**fields))).whole(completion(message, finish))


def streamed(packets, channel="text", **fields):
    return Restoring(rewritten(channel, CHAT, request(**fields))).stream(packets)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (assistant(f"\n{HERMES}\n{HERMES}\n"), ("", [PING, PING], "tool_calls")),
        (assistant(f"Let me see.\n{HERMES} Done."), ("Let me see.\n Done.", [PING], "tool_calls")),
        (
            assistant('<tool_call>{"name": "nope", "arguments": {"n": 1234567890123456789012}}'),
            ("", [("nope", {"n": 1234567890123456789012})], "tool_calls"),
        ),
        (assistant(HERMES[:40]), (HERMES[:40], [], "stop")),
        (assistant(f"{CALL}\n{CALL[:-1]}"), (f"\n{CALL[:-1]}", [PING], "tool_calls")),
        (assistant(f"{HERMES}</think>No need."), (f"{HERMES}</think>No need.", [], "stop")),
        (assistant(f"<think>{HERMES}</think>"), (f"<think>{HERMES}</think>", [PING], "tool_calls")),
        (assistant(HERMES, call("uptime", "{}")), ("", [("uptime", {}), PING], "tool_calls")),
        (assistant(HERMES, call()), (HERMES, [PING], "tool_calls")),
    ],
)
def test_whole_and_streamed(message, expected):
    assert seen(whole(message)) == seen(streamed(wire.stream(message, size=3))) == expected


def test_restored_calls_are_ordinary_and_their_ids_fresh():
    replies = [json.loads(whole(assistant(HERMES * 2)))["choices"][0]["message"] for _ in range(2)]
    ids = [made["id"] for reply in replies for made in reply["tool_calls"]]
    assert len(set(ids)) == 4
    assert all(re.fullmatch(r"[A-Za-z0-9]{9}", one) for one in ids)
    assert replies[0] == assistant(None, *(call(arguments='{"host":"db1"}', call_id=one) for one in ids[:2]))


def test_a_token_limit_is_never_hidden_and_none_means_none():
    assert seen(whole(assistant(HERMES + HERMES[:30]), finish="length")) == (HERMES[:30], [PING], "length")
    assert seen(whole(assistant(HERMES), tool_choice="none")) == (HERMES, [], "stop")


@pytest.mark.parametrize(
    "text",
    [
        f"<think>I could send {HERMES} but first",
        "<tool_call>ping<arg_key>host</arg_key><arg_value>a</arg_value>",
    ],
)
def test_what_the_token_limit_left_unfinished_is_no_call(text):
    assert seen(whole(assistant(text), finish="length")) == (text, [], "length")
    assert seen(streamed(wire.stream(assistant(text), "length"))) == (text, [], "length")
    assert classify(wire.exchange(reply=completion(assistant(text), "length"))).outcome == "truncated"


def test_words_inside_json_are_never_lost():
    wrapped = f'{{"tool_calls": [{CALL}], "content": "Hello"}}'
    assert seen(whole(assistant(wrapped))) == (wrapped, [], "stop")
    assert seen(whole(assistant(f'{{"tool_calls": [{CALL}]}}'))) == ("", [PING], "tool_calls")
    assert seen(whole(assistant('{"answer": "He said "hi""}'), "constrained"))[0] == 'He said "hi""}'


def test_a_call_that_the_reasoning_parser_took_is_restored():
    packets = [event({"reasoning": HERMES[:20]}), event({"reasoning": HERMES[20:]}), event({}, "stop"), DONE]
    assert (
        seen(streamed(packets))
        == seen(whole({**assistant(), "reasoning": HERMES}))
        == ("", [PING], "tool_calls")
    )


@pytest.mark.parametrize(
    ("channel", "pieces", "passed"),
    [
        (
            "text",
            ["Hello", " a < b", " <to", "ast>", " {x}", " [1]."],
            ["Hello", " a < b", " ", "<toast>", " {x}", " [1]."],
        ),
        ("text", ["See: ", '{"name": "Ines"', "} and", " on"], ["See: ", "", '{"name": "Ines"} and', " on"]),
        ("text", ["<think>", HERMES, "</think>", "It is up"], ["<think>", HERMES, "</think>", "It is up"]),
        (
            "constrained",
            ['{"ans', 'wer": "It', " is\\", "nup \\ud83d", '\\ude00"}'],
            ["", "It", " is", "\nup ", "😀"],
        ),
    ],
)
def test_prose_is_passed_on_as_it_comes(channel, pieces, passed):
    following = restorer(channel)()
    assert [following.feed(piece) for piece in pieces] == passed
    assert following.finish("", "", []) == ("", [])


def test_text_streams_on_past_a_quoted_call_and_waits_behind_one_that_may_be_made():
    following = restorer("text")()
    pieces = [f"Not `{HERMES}`, no. ", "On it.\n", HERMES, "\nThat will", " do."]
    assert [following.feed(piece) for piece in pieces] == [*pieces[:2], "", "", ""]
    rest, calls = following.finish("", "", [])
    assert (rest, [made.name for made in calls]) == ("\nThat will do.", ["ping"])


def test_a_call_that_turns_out_to_be_musing_stays_text_in_its_place():
    message = assistant(f"Hm.\n{HERMES}\nWell.</think>Hi.")
    assert seen(whole(message)) == seen(streamed(wire.stream(message))) == (message["content"], [], "stop")


def test_a_stream_with_nothing_to_restore_keeps_its_bytes():
    packets = [b": ping\r\n\r\n", *wire.stream(assistant("Hello there", call()), size=6), b"odd tail"]
    assert streamed(packets) == b"".join(packets)


@pytest.mark.parametrize("ending", [b"", b'data: {"error": {"message": "boom"}}\n\n', b'data: {"choi'])
def test_a_stream_that_fails_gives_back_what_was_held_and_no_call(ending):
    body = streamed([event({"content": HERMES}), ending])
    assert seen(body) == (HERMES, [], None)
    assert body.endswith(ending)


def test_each_choice_is_restored_on_its_own():
    second = [data.replace(b'"index": 0', b'"index": 1') for data in wire.stream(assistant("Hello"))[:-1]]
    first = wire.stream(assistant(HERMES))
    body = streamed([*first[:3], *second, *first[3:]], n=2)
    assert seen(body) == ("", [PING], "tool_calls")
    assert b"".join(second) in body


def test_choices_that_share_a_chunk_or_a_whole_reply_are_restored_too():
    messages = [assistant(HERMES), assistant("Hello"), assistant(f"So.\n{HERMES}")]
    restoring = lambda: Restoring(rewritten("text", CHAT, request(n=3)))  # noqa: E731
    whole, chunk = (
        {"choices": [{"index": n, key: one, "finish_reason": "stop"} for n, one in enumerate(messages)]}
        for key in ("message", "delta")
    )
    for body in (restoring().whole(whole), restoring().stream([b"data: %s\n\n" % as_bytes(chunk), DONE])):
        replies = [CHAT.decoder(n).read_body(body) for n in range(3)]
        assert [(one.content, len(one.calls)) for one in replies] == [("", 1), ("Hello", 0), ("So.\n", 1)]


FRAGMENTS = [
    HERMES,
    HERMES[:11],
    HERMES[:30],
    "</tool_call>",
    CALL,
    CALL[:-1],
    f"[{CALL}]",
    "```json\n",
    "\n```",
    "<think>",
    "</think>",
    '[ping(host="a")]',
    "ping(",
    ")",
    "[TOOL_CALLS]",
    'ping[ARGS]{"host": "a"}',
    "<|python_tag|>",
    ";",
    '{"name": "Ines"}',
    '{"answer": "',
    '"}',
    "\\n",
    "\\",
    "\\ud83d\\ude00",
    "\\ud83d",
    " ",
    "\n",
    "So",
    "é",
    "[",
    "{",
    "<",
    '"',
    "x" * 600,
]
DIALECT_SAMPLES = sorted(
    {
        CHAT.read_reply(wire.recorded(name).response_body).content
        for name in wire.RECORDS
        if name.startswith("text-")
    }
)
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.sampled_from(DIALECT_SAMPLES), max_size=6).map("".join)


def cut(data, sizes):
    parts = []
    while data:
        size = sizes[len(parts) % len(sizes)]
        parts.append(data[:size])
        data = data[size:]
    return parts


SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=5)


@settings(max_examples=600)
@given(st.sampled_from(["text", "constrained"]), TEXTS, SIZES, SIZES, st.booleans())
def test_streamed_and_whole_agree_for_any_chunking(channel, text, tokens, packets, finish_with_text):
    deltas = [{"content": piece} for piece in cut(text, tokens)]
    last = deltas.pop() if deltas and finish_with_text else {}
    body = b"".join([*map(event, deltas), event(last, "stop"), DONE])
    assert seen(streamed(cut(body, [7 * size for size in packets]), channel)) == seen(
        whole(assistant(text), channel)
    )


@settings(max_examples=300)
@given(TEXTS, SIZES)
def test_no_text_is_lost_or_repeated(text, tokens):
    content, calls, _ = seen(
        streamed([*(event({"content": piece}) for piece in cut(text, tokens)), event({}, "stop")])
    )
    asked = CHAT.read_request(request())
    reading = weigh(read_text(text, "", asked.tools), asked, (), cut=False)
    taken = [span for span in reading.spans if span.parses and not span.doubt]
    left = "".join(
        letter for at, letter in enumerate(text) if not any(span.start <= at < span.end for span in taken)
    )
    expected = left if left.strip() or not taken else ""
    assert content == expected
    if reading.spans:
        assert calls == [(made.name, made.arguments) for span in taken for made in span.calls]


@given(st.text(), st.booleans(), SIZES)
def test_a_constrained_answer_comes_back_as_its_text(answer, escaped, tokens):
    pieces = cut(json.dumps({"answer": answer}, ensure_ascii=escaped, indent=1), tokens)
    packets = [*(event({"content": piece}) for piece in pieces), event({}, "stop")]
    assert seen(streamed(packets, "constrained")) == (answer, [], "stop")


def test_a_choice_that_was_not_asked_for_is_not_lost():
    choices = [
        {"index": n, "delta": {"content": text}, "finish_reason": "stop"}
        for n, text in enumerate([HERMES, "Hi"])
    ]
    body = streamed([b"data: %s\n\n" % as_bytes({"choices": choices}), DONE])
    assert (seen(body), CHAT.decoder(1).read_body(body).content) == (("", [PING], "tool_calls"), "Hi")


def test_a_whole_reply_that_has_a_delta_for_its_message_is_restored():
    body = {"choices": [{"index": 0, "delta": assistant(HERMES), "finish_reason": "stop"}]}
    assert seen(Restoring(rewritten("text", CHAT, request())).whole(body)) == ("", [PING], "tool_calls")
