import json

import openai
import pytest

import toolglass
from tests.support import wire
from toolglass import Blame, Outcome

GENERATING = [
    name
    for name, record in wire.RECORDS.items()
    if record.get("expect", {}).get("outcome") not in (None, "passthrough")
]


def test_the_corpus_gets_its_outcomes_with_no_path_to_go_by():
    wrong = {}
    for name in GENERATING:
        one = wire.recorded(name)
        if one.channel == "native" and one.ending == "complete":
            verdict = toolglass.classify(one.request_body, one.response_body, status=one.status)
            if verdict.outcome != wire.RECORDS[name]["expect"]["outcome"]:
                wrong[name] = verdict.outcome
    assert (wrong, len(GENERATING) > 150) == ({}, True)


def test_a_verdict_has_its_blame_calls_and_fix():
    text = '<tool_call>{"name": "ping", "arguments": {"host": "db1"}}</tool_call>'
    verdict = toolglass.classify(wire.request(), wire.completion(wire.assistant(text)), stack="vllm")
    assert (verdict.outcome, verdict.blame, verdict.dialect) == (Outcome.TEXT_CALL, Blame.STACK, "hermes")
    assert [(call.name, call.arguments, call.fault) for call in verdict.calls] == [
        ("ping", {"host": "db1"}, None)
    ]
    assert "--tool-call-parser hermes" in verdict.fix
    assert json.dumps([verdict.outcome, verdict.blame]) == '["text_call", "stack"]'


@pytest.mark.parametrize("stream", [False, True])
def test_an_sdks_objects_are_read(upstream, stream):
    upstream.script = lambda peer, seen: peer.say(seen, wire.assistant(None, wire.call("pong")))
    with openai.OpenAI(base_url=f"{upstream.url}/v1", api_key="x") as client:
        reply = client.chat.completions.create(**wire.request(), stream=stream)
        verdict = toolglass.classify(wire.request(), list(reply) if stream else reply)
    assert (verdict.outcome, verdict.calls[0].arguments) == ("unknown_tool", {"host": "db1"})


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"request": "not json"}, "`request` is not a JSON object"),
        ({"response": {"choices": {1, 2}}}, "`response` holds a set"),
        ({"response": wire.assistant("Hello")}, "`response` is no whole reply"),
        ({"response": None}, "`response` is no whole reply"),
        ({"response": iter([])}, "give a stream as `list"),
        ({"protocol": "grpc"}, "`protocol` 'grpc' is not one of chat,"),
        ({"stack": "olama"}, "`stack` 'olama' is not one of ollama,"),
    ],
)
def test_bad_arguments_are_named(given, said):
    with pytest.raises(toolglass.ToolglassError, match=said):
        toolglass.classify(**{"request": wire.request(), "response": b"{}", **given})
