"""When repeats of a request are enough to blame someone, and when a sound reply gives cause for them."""

import pytest

from tests.support import wire
from tests.support.stack import tagged
from toolglass.verdicts import classify
from toolglass.witness.doubts import Doubts
from toolglass.witness.replays import recurs
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply, native_call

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
