"""`auto`'s policy, as a table: what has been tried and what is known, and the step that follows."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wire
from tests.support.stack import tagged
from toolglass.channels import BUILT_IN
from toolglass.channels.converting import Destination
from toolglass.repair.lessons import lesson_from
from toolglass.repair.policy import channel_that_does, next_step
from toolglass.repair.steps import Attempt, Deliver, Fail, Known, Lesson, Probe, Send, Unanswered
from toolglass.repair.template_probes import Roles
from toolglass.verdicts import classify
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply, Request, Tool
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.stacks import stack_at

PING = tagged("ping", host="db1")
REQUEST = CHAT.read_request(wire.request())
OLLAMA, NEW_OLLAMA, VLLM = (
    stack_at("ollama", "0.24.0"),
    stack_at("ollama", "0.33.0"),
    stack_at("vllm", "0.36.0"),
)
WITH_SEARCH = replace(REQUEST, tools=REQUEST.tools | {"web_search": Tool("web_search", kind="server")})
NO_TOOLS = Observation("prompt", 0, text="Is db1 up?")
REPLIES = {
    "call": (wire.assistant(None, wire.call()), None),
    "prose": (wire.assistant("It is up."), None),
    "text call": (wire.assistant(PING), None),
    "broken text": (wire.assistant(PING[:-16]), None),
    "changed value": (wire.assistant(None, wire.call()), tagged("ping", host=" db1")),
    "maybe rounded": (
        wire.assistant(None, wire.call(arguments='{"host":"a","tries":9007199254740992}')),
        None,
    ),
}
ERRORS = {
    "gated": ("registry.ollama.ai/library/m:latest does not support tools", 400),
    "parser failed": ("error parsing tool call: invalid character", 500),
    "busy": ("Server busy", 503),
    "too long": ("the input length exceeds the context length", 400),
}


def attempt(via, what):
    if what in ("refused", "no answer"):
        return Unanswered(via, what == "refused")
    fields = {"traits": BUILT_IN["rescue" if via == "native" else via].traits}
    if what in ERRORS:
        reply, fields["status"] = wire.error(ERRORS[what][0]), ERRORS[what][1]
    else:
        reply, said = wire.completion(REPLIES[what][0]), REPLIES[what][1]
        fields["observations"] = [Observation("generation", 0, text=said)] if said else []
    return Attempt(via, classify(wire.exchange(reply=reply, **fields)), took_s=2)


def known(**given):
    usual = Known(
        "chat", REQUEST, VLLM, patience_s=30, renders_tools=True, writes_bare_values=False, roles=Roles()
    )
    return replace(usual, **{"destination": Destination()} | given)


def in_words(step, attempts):
    match step:
        case Probe():
            return f"probe {step.field}"
        case Send():
            return f"send {step.via}" + " unchecked" * (not step.is_checked) + " held" * step.holds_all
        case Deliver():
            return f"deliver {attempts.index(step.attempt) + 1}" + " repaired" * isinstance(
                step.attempt.repair, Reply
            )
        case Fail():
            return "fail"


@pytest.mark.parametrize(
    ("tried", "given", "expected"),
    [
        ([], {}, "send native"),
        ([], {"stack": None, "renders_tools": None}, "send native"),
        ([], {"renders_tools": None}, "probe renders_tools"),
        ([], {"renders_tools": False, "prompt_without_tools": NO_TOOLS}, "send native held"),
        ([], {"protocol": "messages", "writes_bare_values": None}, "probe writes_bare_values"),
        ([], {"protocol": "messages", "writes_bare_values": True}, "send raw"),
        ([], {"protocol": "messages", "writes_bare_values": True, "stack": NEW_OLLAMA}, "send raw held"),
        ([], {"protocol": "messages", "writes_bare_values": True, "raw_drops_markers": True}, "send native"),
        ([], {"writes_bare_values": True}, "send native"),
        ([], {"destination": None}, "probe destination"),
        ([], {"prompt_fault": "schema_stripped"}, "send chat"),
        ([], {"prompt_fault": "schema_stripped", "unfit": {"chat"}}, "send native"),
        ([], {"protocol": "messages", "converts": True, "writes_bare_values": True}, "send chat"),
        ([], {"protocol": "messages", "converts": True}, "send chat"),
        ([], {"protocol": "messages", "converts": True, "request": WITH_SEARCH}, "send native"),
        ([], {"protocol": "messages", "converts": True, "stack": OLLAMA}, "send native"),
        (["native: maybe rounded"], {"protocol": "messages", "converts": True, "stack": OLLAMA}, "send chat"),
        ([], {"destination": Destination(context=8192)}, "send chat"),
        ([], {"destination": Destination(context=8192), "request": WITH_SEARCH}, "send native"),
        ([], {"request": Request("m"), "destination": Destination(context=8192)}, "send chat unchecked"),
        ([], {"lesson": Lesson("raw", "gated"), "renders_tools": None}, "send raw"),
        ([], {"lesson": Lesson("raw", "gated"), "unfit": {"raw"}}, "send text"),
        ([], {"lesson": Lesson("text", "gated"), "roles": None}, "probe roles"),
        ([], {"lesson": Lesson("text", "gated"), "roles": Roles(has_turns=False)}, "send constrained"),
        ([], {"request": Request("m")}, "send native unchecked"),
        ([], {"request": Request("m"), "lesson": Lesson("text", "gated")}, "send text unchecked"),
        ([], {"request": replace(REQUEST, n=2)}, "send native unchecked"),
        ([], {"unfit": {"native"}}, "send native unchecked"),
        (["native: call"], {}, "deliver 1"),
        (["native: prose"], {}, "deliver 1"),
        (["native: text call"], {}, "deliver 1"),
        (["native: changed value"], {}, "deliver 1 repaired"),
        (["native: busy"], {}, "deliver 1"),
        (["native: no answer"], {}, "fail"),
        (["native: gated"], {}, "send raw"),
        (["native: gated"], {"renders_tools": False}, "send text"),
        (["native: gated", "raw: refused"], {}, "send text"),
        (["native: gated", "raw: text call"], {}, "deliver 2"),
        (["native: gated", "raw: too long"], {}, "deliver 2"),
        (["native: gated", "raw: no answer"], {}, "fail"),
        (["native: gated", "text: broken text"], {}, "send constrained"),
        (["native: parser failed"], {}, "send raw"),
        (["native: parser failed"], {"unfit": {"raw", "text"}}, "deliver 1"),
        (["native: maybe rounded"], {}, "send raw"),
        (["native: maybe rounded"], {"renders_tools": False}, "deliver 1"),
        (["native: maybe rounded", "raw: prose"], {}, "deliver 1"),
        (["native: maybe rounded", "raw: no answer"], {}, "deliver 1"),
        (["raw: broken text"], {}, "send native"),
        (["raw: broken text"], {"lesson": Lesson("raw", "gated")}, "deliver 1"),
        (["raw: too long"], {"lesson": Lesson("raw", "gated")}, "send native"),
        (["raw: too long", "native: gated"], {"unfit": {"text"}}, "deliver 1"),
    ],
)
def test_the_next_step(tried, given, expected):
    attempts = [attempt(*one.split(": ")) for one in tried]
    assert in_words(next_step(attempts, known(**given)), attempts) == expected


@pytest.mark.parametrize(
    ("before", "stack", "waits"),
    [("gated", VLLM, (600, None)), ("parser failed", VLLM, (38, None)), ("parser failed", OLLAMA, (600, 38))],
)
def test_how_long_a_further_attempt_may_wait(before, stack, waits):
    step = next_step([attempt("native", before)], known(stack=stack))
    assert (step.wait_s, step.slot_wait_s) == waits


@pytest.mark.parametrize(
    ("tried", "lesson"),
    [
        (["native: gated", "raw: text call"], "raw"),
        (["native: gated", "text: broken text", "constrained: text call"], "text"),
        (["native: parser failed", "raw: text call"], "raw"),
        (["native: changed value"], "native"),
        (["native: parser failed", "raw: prose"], None),
        (["native: too long", "text: text call"], None),
        (["raw: broken text", "native: call"], None),
        (["native: call"], None),
    ],
)
def test_what_is_learned(tried, lesson):
    attempts = [attempt(*one.split(": ")) for one in tried]
    found = lesson_from(attempts, Reply(calls=[one.call for one in attempts[-1].verdict.calls]))
    assert (found and found.channel) == lesson


@pytest.mark.parametrize(
    ("what", "channel"),
    [("call", "native"), ("text call", "rescue"), ("changed value", "auto"), ("gated", "raw")],
)
def test_what_doctor_advises(what, channel):
    assert channel_that_does(next_step([attempt("native", what)], known())) == channel


@given(
    st.lists(st.sampled_from([*REPLIES, *ERRORS, "refused", "no answer"]), min_size=4, max_size=4),
    st.sampled_from([None, Lesson("raw", "gated"), Lesson("text", "gated")]),
    st.sets(st.sampled_from(["raw", "text", "constrained"])),
    st.booleans(),
)
def test_every_turn_ends_and_no_channel_is_tried_twice(replies, lesson, unfit, has_turns):
    attempts, given = [], known(lesson=lesson, unfit=unfit, roles=Roles(has_turns=has_turns))
    while isinstance(step := next_step(attempts, given), Send):
        assert step.via not in {*unfit, *(one.via for one in attempts)}
        attempts.append(attempt(step.via, replies[len(attempts)]))
    assert isinstance(step, Deliver) or isinstance(attempts[-1], Unanswered)
