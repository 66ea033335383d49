import itertools
import json

import pytest

from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.stack import Stack
from tests.support.upstream import Upstream, unused_port


def doctor(upstream, stack, *options, db="d.db"):
    upstream.script = stack
    ran = cli("doctor", "--upstream", upstream.url, "--model", "m", "--db", db, "--format", "json", *options)
    return ran.status, json.loads(ran.out)


def codes(found):
    return [(finding["check"], finding["code"]) for finding in found["findings"]]


@pytest.mark.parametrize("flavour", ["ollama", "llama.cpp"])
def test_a_sound_stack_passes_every_check(upstream, flavour):
    status, found = doctor(upstream, Stack(flavour))
    assert (status, found["findings"], found["unchecked"]) == (0, [], [])
    [setup] = found["setups"]
    assert (setup["stack"], setup["context_size"], setup["channel"]) == (flavour, 600, "native")
    assert setup["stack_version"] == Stack(flavour).version


@pytest.mark.parametrize("flavour", ["ollama", None])
@pytest.mark.parametrize(
    ("fault", "findings", "channel"),
    [
        ("gate", [("accepted", "gated")], "text"),
        ("drops_tools", [("prompt", "tools_dropped")], "text"),
        ("no_parser", [("parser", "text_call")], "rescue"),
        ("strips", [("schema", "schema_stripped")], "native"),
        ("drops_results", [("history", "prompt_truncated")], "native"),
        (
            "ignores_fields",
            [("tool_choice", "tool_choice_ignored"), ("parallel", "parallel_ignored")],
            "native",
        ),
        ("no_stream_parser", [("streaming", "stream_mismatch")], "native"),
        ("masks_length", [("cut_off", "length_masked")], "native"),
    ],
)
def test_each_fault_is_found_with_or_without_a_rendered_prompt(upstream, flavour, fault, findings, channel):
    status, found = doctor(upstream, Stack(flavour, fault))
    assert codes(found) == findings
    assert all(finding["evidence"] and finding["fix"] for finding in found["findings"])
    assert (status, found["setups"][0]["channel"]) == (int(channel != "native"), channel)


def test_a_parser_that_breaks_calls_is_not_cleared(upstream):
    _, found = doctor(upstream, Stack("ollama", "mangles"))
    assert (codes(found)[0], found["findings"][0]["blame"]) == (("parser", "call_altered"), "stack")
    _, found = doctor(upstream, Stack(None, "mangles"))
    assert (found["unchecked"][0]["check"], found["findings"][0]["blame"]) == ("parser", "undetermined")


@pytest.mark.parametrize(("busy", "status"), [(range(1), 0), (range(10, 99), 2)])
def test_a_busy_stack_neither_fails_nor_passes_a_check(upstream, busy, status):
    stack, numbers = Stack("llama.cpp", "masks_length"), itertools.count()

    def sometimes(peer, seen):
        refuses = seen.target == wire.CHAT and next(numbers) in busy
        return peer.reply(wire.error("Rate limit reached"), 429) if refuses else stack(peer, seen)

    ran, found = doctor(upstream, sometimes)
    assert (ran, codes(found)) == (status, [] if status else [("cut_off", "length_masked")])
    assert [one["check"] for one in found["unchecked"]] == ["cut_off", "overflow", "values"] * bool(status)


def test_calls_in_text_to_an_unknown_tool_are_not_said_to_be_no_attempt(upstream):
    text = '<tool_call>\n{"name": "read", "arguments": {"path": "a.py"}}\n</tool_call>'
    _, found = doctor(upstream, Stack(None, "no_parser", model=lambda prompt: text))
    [parser] = [one for one in found["unchecked"] if one["check"] == "parser"]
    assert "came as text, but none was valid" in json.dumps(parser)


def test_a_silent_overflow_is_found(upstream):
    assert codes(doctor(upstream, Stack("ollama", "truncates"))[1]) == [("overflow", "prompt_truncated")]


def test_the_model_is_judged_only_after_the_stack(upstream):
    _, found = doctor(upstream, Stack(model=lambda prompt: "No."))
    assert [(one["code"], one["blame"]) for one in found["findings"]] == [("prose", "model")]
    assert found["setups"][0]["channel"] is None
    _, found = doctor(upstream, Stack("llama.cpp", "drops_tools", model=lambda prompt: "No."))
    assert codes(found) == [("prompt", "tools_dropped")]
    assert "model" in [one["check"] for one in found["unchecked"]]


def test_a_parser_that_loses_valid_calls_is_shown_by_a_raw_replay(upstream):
    status, found = doctor(upstream, Stack("ollama", "parse_error"))
    assert (status, found["findings"][0]["code"], found["findings"][0]["blame"]) == (
        1,
        "server_parse_failure",
        "stack",
    )


def test_a_value_that_the_stack_changes_is_quoted(upstream):
    status, found = doctor(upstream, Stack("ollama", "rounds"))
    assert (status, codes(found)) == (0, [("values", "call_altered")])
    assert "9007199254740993, and arrived as 9007199254740992" in found["findings"][0]["evidence"]
    [setup] = found["setups"]
    assert (setup["channel"], setup["delivered"]) == ("auto", {"native": "4 of 5", "auto": "5 of 5"})


@pytest.mark.parametrize(
    ("flavour", "fault", "channel"),
    [("ollama", "mangles", "auto"), ("ollama", "parse_error", "raw"), ("llama.cpp", "no_jinja", "raw")],
)
def test_the_advised_channel_is_the_one_that_auto_would_take(upstream, flavour, fault, channel):
    [setup] = doctor(upstream, Stack(flavour, fault))[1]["setups"]
    assert (setup["channel"], setup["delivered"][channel]) == (channel, "4 of 4")


def test_what_cannot_be_checked_is_never_passed(upstream):
    status, found = doctor(upstream, Stack(None, "no_usage", "strips", "drops_results", "truncates"))
    assert (status, found["findings"]) == (0, [])
    assert [one["check"] for one in found["unchecked"]] == [
        "schema",
        "history",
        "cut_off",
        "overflow",
        "values",
    ]


def test_probes_are_stored_and_count_nowhere(upstream, db):
    record(db, [wire.exchange()])
    before = report(db)
    doctor(upstream, Stack("ollama", "no_parser"), db=db)
    after = report(db)
    assert (after["groups"], after["findings"]) == (before["groups"], [])
    assert after["left_out"] == {"probe": len(sql(db, "SELECT id FROM v_exchanges WHERE probe = 'doctor'"))}
    assert len(sql(db, "SELECT * FROM v_turns")) == len(sql(db, "SELECT * FROM v_episodes")) == 1


@pytest.mark.parametrize("output", ["table", "md", "csv"])
def test_several_stacks_stand_side_by_side_and_a_dead_one_loses_nothing(upstream, output):
    upstream.script = Stack("ollama", "gate")
    with Upstream() as other:
        other.script = Stack()
        urls = [upstream.url, other.url, f"http://127.0.0.1:{unused_port()}"]
        ran = cli("doctor", *(f"--upstream={url}" for url in urls), "--model", "m", "--format", output)
    assert ran.fails_with("connection was refused")
    assert all(word in ran.out for word in ("gated", "0.24.0", "b1-abcdef0"))


def test_a_server_is_not_asked_for_another_servers_model(upstream):
    with Upstream() as other:
        other.script = Stack()
        _, found = doctor(upstream, Stack("ollama"), "--upstream", other.url, "--model", "n")
    assert [(one["stack"], one["model"]) for one in found["setups"]] == [
        ("ollama", "m"),
        ("ollama", "n"),
        ("llama.cpp", "m"),
    ]


def test_bad_input_is_one_line(upstream):
    upstream.script = Stack("ollama")
    unknown = cli("doctor", "--upstream", upstream.url, "--model", "missing")
    assert unknown.fails_with("no model 'missing'")
    assert unknown.out == ""
    assert cli("doctor", "--model", "m").fails_with("no upstream")
