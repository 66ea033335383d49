"""Blame from what the model wrote, beside what the harness got."""

import json

import pytest

from tests.support import wire
from tests.support.stack import tagged
from toolglass.verdicts import classify
from toolglass.witness.reading import Tokens
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.stacks.revealing import logprob_pieces

PING = tagged("ping", host="db1")
BARE = '{"name": "ping", "arguments": {"host": "db1"}}'
HARMONY = ' to=functions.ping<|channel|>commentary json<|message|>{"host": "db1"}'
SEED = "<seed:tool_call><function=ping><parameter=host>db1\n</parameter></function></seed:tool_call>"
NOTHING = wire.assistant("")


def got(name="ping", **arguments):
    return wire.assistant(None, wire.call(name, json.dumps(arguments)))


def xml(host, more=""):
    parameters = f"<parameter=host>\n{host}\n</parameter>\n{more}"
    return f"<tool_call>\n<function=ping>\n{parameters}</function>\n</tool_call>"


def judged(said, reply, status=200, prompt=None, cut=False, **fields):
    seen = [Observation("generation", 0, text=said, cut=cut)]
    seen += [Observation("prompt", 0, text=prompt)] if prompt else []
    return classify(wire.exchange(wire.request(**fields), reply, status, observations=seen))


@pytest.mark.parametrize(
    ("said", "reply", "blame", "flags"),
    [
        (PING, got(host="db1"), None, set()),
        (xml("db1", "<parameter=tries>\n3\n</parameter>\n"), got(host="db1", tries=3), None, set()),
        (tagged("ping", host="a\ufffd\ufffdb"), got(host="a🦀b"), None, set()),
        (f"I would send {BARE}\n{PING}", got(host="db1") | {"content": f"I would send {BARE}"}, None, set()),
        (
            f"<|channel|>analysis<|message|>Try {PING}<|end|><|start|>assistant{HARMONY}",
            got(host="db1") | {"reasoning": f"Try {PING}"},
            None,
            set(),
        ),
        (HARMONY, got(host="db1"), None, set()),
        (SEED, got(host="db1\n"), None, set()),
        ("It is up.", wire.assistant("It is up."), None, set()),
        (xml("  db1"), got(host=" db1"), "stack", {"call_altered"}),
        (xml("007"), got(host=7), "stack", {"call_altered"}),
        (tagged("ping", host="a", tries=2**53 + 1), got(host="a", tries=2**53), "stack", {"call_altered"}),
        (tagged("ping", host="a", tries=1), got(host="a"), "stack", {"call_altered"}),
        (PING + tagged("uptime"), got(host="db1"), "stack", {"call_dropped"}),
        (PING, NOTHING, "stack", {"call_dropped", "output_swallowed"}),
        (f"Looking.\n{PING}", wire.assistant("Looking."), "stack", {"call_dropped"}),
        (PING + tagged("trace"), got(host="db1"), "model", {"call_dropped"}),
        (tagged("trace"), NOTHING, "model", {"call_dropped", "output_swallowed"}),
        (tagged("ping"), got(), "model", set()),
        (tagged("ping", host="a", tries="3"), got(host="a", tries=3), "model", {"call_altered"}),
    ],
)
def test_the_first_party_to_fail_is_blamed(said, reply, blame, flags):
    verdict = judged(said, reply)
    assert (verdict.blame, set(verdict.flags), verdict.basis) == (blame, flags, "witness")
    assert (verdict.fix is None) == (blame is None)


def test_a_parsers_error_is_settled_either_way():
    failure = wire.error("error parsing tool call: raw='…'")
    assert judged(PING, failure, 500).blame == "stack"
    assert judged(PING.replace('"db1"', '"db1'), failure, 500).blame == "model"


def test_a_call_that_the_requests_own_limit_cut_is_the_harnesss():
    assert judged(PING[:30], wire.completion(NOTHING, "length"), cut=True, max_tokens=20).blame == "harness"


def test_a_second_call_that_the_request_ruled_out_is_no_loss():
    assert judged(PING + tagged("uptime"), got(host="db1"), parallel_tool_calls=False).blame is None


def test_a_call_in_another_form_than_the_prompt_teaches_is_the_models():
    prompt = f"{json.dumps(wire.TOOLS)} Call a tool like this: {tagged('name', key='value')} Is db1 up?"
    assert judged(xml("db1"), NOTHING, prompt=prompt).blame == "model"
    assert judged(PING, NOTHING, prompt=prompt).blame == "stack"


def test_markers_tell_where_the_prompts_example_does_not_parse():
    prompt = f"{json.dumps(wire.TOOLS)} Is db1 up? <tool_call>{{name}}<arg_key>{{key}}</arg_key><arg_value>"
    said = "<tool_call>ping<arg_key>host</arg_key><arg_value><b></arg_value></tool_call>"
    assert judged(said, NOTHING, prompt=prompt).blame == "stack"
    assert judged(xml("db1"), NOTHING, prompt=prompt).blame == "model"


def test_a_call_without_the_opener_that_the_prompt_teaches_is_the_models():
    prompt, bare = (
        f"{json.dumps(wire.TOOLS)} Is db1 up? {xml('value')}",
        xml("db1").removeprefix("<tool_call>\n"),
    )
    assert judged(bare, wire.assistant(bare), prompt=prompt).blame == "model"
    assert judged(xml("db1"), wire.assistant(xml("db1")), prompt=prompt).blame == "stack"


def test_output_in_a_form_that_is_not_known_accuses_nobody():
    verdict = judged("<<ping host=db1>>", got(host="db1"))
    assert (verdict.blame, verdict.unchecked) == (None, ["call_altered"])
    quoting = '{"name": "uptime", "arguments": {}}'
    assert judged(f"<<ping host={quoting}>>", got(host=quoting)).blame is None
    assert judged("<<ping host=db1>>", NOTHING).blame == "undetermined"


def test_half_characters_are_joined_and_special_tokens_spelled():
    halves = logprob_pieces([{"bytes": [0xC3]}, {"bytes": [0xA9]}, {"id": 9, "token": "", "bytes": []}])
    assert halves == [b"\xc3", b"\xa9", 9]
    assert Tokens([[9], "{}", [4], "é"], cut=False).text(["<tool_call>", "\ufffd"]) == "<tool_call>{}é"


def test_a_stack_that_makes_a_call_of_a_quotation_is_to_blame():
    verdict = judged(f"I did not run {PING} at all.", got(host="db1") | {"content": "I did not run"})
    assert (verdict.blame, list(verdict.flags)) == ("stack", ["call_altered"])
    assert "only quotes" in verdict.reason
