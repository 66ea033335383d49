"""When repeats of a request are enough to blame someone, and when a sound reply gives cause for them."""

import pytest

from tests.support import wire
from tests.support.stack import tagged
from toolglass.verdicts import classify
from toolglass.witness.doubts import Doubts
from toolglass.witness.replays import is_the_text_of, recurs
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply, native_call
from toolglass_adapters.protocols import CHAT

RIGHT, WRONG = tagged("ping", host="db1"), tagged("pong", host="db1")


def repeat(text, *, alike=True, tokens=20):
    return Observation("repeat", 0, text=text, reproduces=alike, tokens=tokens)


def resends(*alike):
    return [Observation("resend", 0, reproduces=one) for one in alike]


@pytest.mark.parametrize(
    ("found", "blame"),
    [
        ([repeat(WRONG), repeat(WRONG)], "model"),
        ([repeat(RIGHT), repeat(RIGHT)], "stack"),
        ([repeat(RIGHT, alike=False), repeat(WRONG), repeat(WRONG)], "model"),
        ([repeat(WRONG)], "undetermined"),
        ([repeat(RIGHT), repeat(WRONG)], "undetermined"),
        ([repeat(RIGHT, alike=False)] * 4, "undetermined"),
        ([repeat(RIGHT, alike=False)] * 4 + resends(*[True] * 4), "stack"),
        ([repeat(RIGHT, alike=False)] * 4 + resends(True, True, True, False), "undetermined"),
        ([repeat(RIGHT, alike=False, tokens=19)] * 4 + resends(*[True] * 4), "undetermined"),
    ],
)
def test_the_blame_for_a_swallowed_reply_rests_on_what_recurred(found, blame):
    verdict = classify(wire.exchange(reply=wire.completion(wire.assistant("")), observations=found))
    assert (verdict.blame, verdict.said) == (blame, None)
    assert verdict.basis == ("wire" if blame == "undetermined" else "repeats")


def reply(tokens=25, **arguments):
    calls = [native_call("ping", arguments)] if arguments else []
    return Reply(calls=calls, finish="stop", completion_tokens=tokens)


def test_silence_is_not_taken_for_a_swallowed_call():
    assert recurs(reply(24), reply(27), is_failure=True)
    assert not recurs(reply(1), reply(27), is_failure=True)
    assert not recurs(reply(host="db1"), reply(host="db2"), is_failure=True)


@pytest.mark.parametrize(
    ("sound", "is_cause"),
    [
        (reply(host="db1"), False),
        (reply(host=" db1"), True),
        (reply(host="db1\n"), True),
        (reply(host="db1", tries=2**53), True),
        (reply(60, host="db1"), True),
    ],
)
def test_what_gives_cause_and_for_how_long(sound, is_cause):
    doubts = Doubts()
    assert doubts.is_raised_by(sound) == is_cause
    doubts.note_unfounded(sound)
    doubts.note_unfounded(sound)
    assert not doubts.is_raised_by(sound)
    assert doubts.is_raised_by(reply(150, host="db1"))


def test_a_marker_in_ordinary_tokens_is_not_a_call_that_the_stack_lost():
    said = Observation("generation", 0, text=RIGHT, reply="<tool_call>")
    verdict = classify(wire.exchange(reply=wire.completion(wire.assistant(RIGHT)), observations=[said]))
    assert (verdict.blame, "spelled <tool_call> in ordinary tokens" in verdict.reason) == ("model", True)


def test_one_conversation_is_not_asked_about_in_vain_turn_after_turn():
    doubts, spaced = Doubts(), reply(host=" db1")
    doubts.note_unfounded(reply(host="db1\n"), (1, 2))
    assert [doubts.is_raised_by(spaced, history) for history in [(1, 2, 3, 4), (1, 5, 6)]] == [False, True]
    assert doubts.is_raised_by(reply(host="db1", tries=2**53), (1, 2, 3, 4))


def test_a_model_that_fails_at_times_is_not_blamed_for_an_api_that_always_does():
    found = [repeat(RIGHT, alike=False), repeat(WRONG), repeat(WRONG), *resends(*[True] * 4)]
    assert (
        classify(wire.exchange(reply=wire.completion(wire.assistant("")), observations=found)).blame
        == "undetermined"
    )


@pytest.mark.parametrize(("outcome", "blame"), [(None, "model"), ("call_altered", "undetermined")])
def test_the_same_mistake_in_other_calls_is_the_models_unless_the_stack_changed_one(outcome, blame):
    found = [repeat(text, alike=False) for text in (tagged("ping", tries=2), tagged("ping", tries=3), RIGHT)]
    found[-1].outcome = outcome
    wrong = wire.completion(wire.assistant(None, wire.call(arguments='{"tries": 1}')))
    assert classify(wire.exchange(reply=wrong, observations=found)).blame == blame


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (tagged("ping", host="db1", tries=9007199254740995), True),
        (tagged("ping", host="db2", tries=9007199254740995), False),
        ('<tool_call>{"name": "ping", "arguments": "host db1 tries 9007199254740995"}</tool_call>', False),
    ],
    ids=["the same", "another value", "what a grammar would have forbidden"],
)
def test_a_completion_with_no_grammar_counts_only_if_it_makes_the_same_calls(text, counts):
    tools = CHAT.read_request(wire.request()).tools
    assert (
        is_the_text_of(
            Observation("raw", 0, text=text, tokens=25), reply(host="db1", tries=9007199254740996), tools
        )
        == counts
    )


@pytest.mark.parametrize(("name", "blame"), [("get_wind", "model"), ("pin", "undetermined")])
def test_a_parser_that_names_the_tool_it_lacks(name, blame):
    assert classify(wire.exchange(reply=wire.error(f"tool '{name}' not found"), status=500)).blame == blame
