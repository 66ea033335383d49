"""The witness, `chat` and `auto` on every API, in front of recordings of Ollama 0.33 and llama.cpp b11434."""

import json
from typing import NamedTuple

import anthropic
import httpx
import openai
import pytest

from tests.support import wire
from tests.support.recorded_stack import RecordedStack, settled
from tests.support.running import report
from tests.support.threaded import ThreadedProxy
from toolglass.relay.witness import WitnessWaits
from toolglass_adapters.protocols import protocol_for

OLLAMA, OWN_TEMPLATE, LLAMACPP = "ollama-0.33", "ollama-0.33-own-template", "llama.cpp-b11434"
PING, LONG = ("ping", {"host": "db1"}), 9007199254740995
every_api = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
other_apis = pytest.mark.parametrize("api", ["responses", "messages"])


class Turn(NamedTuple):
    reply: object
    row: dict
    flags: dict
    evidence: list

    @property
    def calls(self):
        return [(call.name, call.arguments) for call in self.reply.calls]


def serving(upstream, name, channel):
    upstream.script = RecordedStack(name, wire.DATA / "today")
    return ThreadedProxy(upstream.url, WitnessWaits(5, 0.05), db="t.db", witness=True, channel=channel)


def turn(upstream, name, case_id, channel="native", times=1):
    with serving(upstream, name, channel) as proxy:
        case = upstream.script.cases[case_id]
        for _ in range(times):
            answer = httpx.post(proxy.url + case["to"], json=case["request"], trust_env=False, timeout=30)
        stored = settled(proxy, answer)
    flags = {one["flag"]: one["detail"] for one in stored.flags}
    reply = protocol_for("POST", case["to"]).read_reply(answer.content)
    return Turn(reply, stored.row, flags, [one["kind"] for one in stored.as_json()["evidence"]])


def generations(upstream):
    """The requests that had the model write more than one token."""
    asked = (
        seen.json() for seen in upstream.requests if seen.body and b"_debug_render_only" not in seen.body
    )
    limits = (
        body.get("max_tokens") or body.get("max_output_tokens") or body.get("options") for body in asked
    )
    return [one for one in limits if one and (one if isinstance(one, int) else one["num_predict"]) > 1]


@other_apis
def test_a_sound_reply_is_not_asked_for_again(upstream, api):
    found = turn(upstream, OLLAMA, f"sound-{api}")
    assert (found.calls, found.row["blame"], found.flags, len(generations(upstream))) == ([PING], None, {}, 1)
    assert "prompt" in found.evidence


@pytest.mark.parametrize(
    ("name", "api"),
    [
        (OLLAMA, "responses"),
        (OLLAMA, "messages"),
        *((OWN_TEMPLATE, api) for api in ("chat", "responses", "messages")),
    ],
)
def test_a_rounded_integer_is_the_stacks_by_what_recurs(upstream, name, api):
    found = turn(upstream, name, f"long-integer-{api}")
    assert found.calls == [("ping", {"host": "db1", "tries": LONG + 1})]
    assert (found.row["blame"], found.row["basis"], found.row["said"]) == ("stack", "repeats", None)
    assert f"written as {LONG}" in found.flags["call_altered"]
    assert "in 2 of 2 tries" in found.row["reason"]


@other_apis
def test_a_swallowed_call_to_an_unknown_tool_is_the_models(upstream, api):
    row = turn(upstream, OLLAMA, f"unknown-tool-{api}").row
    assert (row["outcome"], row["blame"], row["basis"]) == ("empty", "model", "repeats")


def test_a_model_that_refuses_the_addition_gets_a_seed_and_a_replay(upstream):
    row = turn(upstream, OWN_TEMPLATE, "long-integer-twice-chat", times=2).row
    assert (row["blame"], row["basis"], row["said_from"]) == ("stack", "witness", "replay")
    assert not [seen for seen in upstream.requests if seen.target in ("/api/create", "/api/copy")]


def test_a_seed_makes_a_replay_of_responses_count(upstream):
    row = turn(upstream, LLAMACPP, "long-integer-responses").row
    assert (row["blame"], row["said_from"], str(LONG) in row["said"]) == (None, "replay", True)


@every_api
def test_llama_cpps_slots_show_the_very_generation(upstream, api):
    found = turn(upstream, f"{LLAMACPP}-slots", f"sound-{api}")
    assert (found.row["said_from"], len(generations(upstream))) == ("generation", 1)
    assert '"db1"' in found.row["said"]


def test_a_router_is_asked_about_the_model(upstream):
    turn(upstream, f"{LLAMACPP}-router", "sound-chat")
    assert "/props?model=m&autoload=false" in [seen.target for seen in upstream.requests]


@every_api
@pytest.mark.parametrize(
    ("case", "flag", "words"),
    [
        (
            "removed-keyword",
            "schema_stripped",
            "breaks `additionalProperties`, which the model was never shown",
        ),
        ("reference", "schema_stripped", "lacks oneOf of ping"),
        ("words-beside-a-call", "prompt_altered", "«Job §0§ is next.», and the prompt has nothing"),
        ("past-the-context", "prompt_truncated", "lacks 1 user message (at position 1)"),
    ],
)
def test_the_model_is_not_blamed_for_what_it_did_not_see(upstream, api, case, flag, words):
    found = turn(upstream, OLLAMA, f"{case}-{api}")
    assert (found.row["blame"], list(found.flags)) == ("stack", [flag])
    assert words in found.row["reason"]
    assert "/channel/auto" in found.row["fix"]


@every_api
def test_an_integer_that_is_rounded_in_the_history_is_a_finding_with_both_values(upstream, api):
    detail = turn(upstream, OLLAMA, f"rounded-history-{api}").flags["prompt_altered"]
    assert "sent as 72057594037927941, and the prompt has 72057594037927940" in detail
    assert [one["code"] for one in report("t.db")["findings"]] == ["prompt_altered"]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_role_that_the_template_drops_is_not_put_down_to_the_context(upstream, api):
    fix = turn(upstream, OLLAMA, f"developer-{api}").row["fix"]
    assert ("`developer` message as `system`" in fix, "OLLAMA_CONTEXT_LENGTH" in fix) == (True, False)


def test_a_dropped_developer_message_is_proven_by_counts_and_no_prompt_is_shown(upstream):
    found = turn(upstream, OLLAMA, "long-developer-responses")
    assert (list(found.flags), "prompt" in found.evidence) == (["prompt_truncated"], False)
    assert "lacks 1 developer message" in found.row["reason"]
    assert "the context is 1,024: allow 4096 or more" in found.row["fix"]


def test_half_the_context_is_not_taken_for_all_of_it(upstream):
    found = turn(upstream, OLLAMA, "cut-inside-messages")
    assert (found.row["prompt_tokens"], "prompt" in found.evidence) == (514, False)
    assert "the context is 1,024" in found.row["fix"]


@every_api
def test_an_overflow_inside_ollama_is_mended_in_ollamas_terms(upstream, api):
    row = turn(upstream, OWN_TEMPLATE, f"overflow-{api}").row
    assert (row["stack"], row["blame"]) == ("ollama", "stack")
    assert ("OLLAMA_CONTEXT_LENGTH" in row["fix"], "llama-server" in row["fix"]) == (True, False)


def test_an_overflow_on_llama_cpp_has_an_owner(upstream):
    turn(upstream, LLAMACPP, "overflow-chat")
    summary = report("t.db")["summary"]
    assert (summary["details"][0], "larger `-c`" in summary["fix"]) == ("That is the stack's fault.", True)


@every_api
@pytest.mark.parametrize(
    ("name", "case", "avoids"),
    [
        (OLLAMA, "reference", "schema_stripped"),
        (OLLAMA, "rounded-history", "prompt_altered"),
        (OLLAMA, "past-the-context", "prompt_truncated"),
        (OWN_TEMPLATE, "overflow", "prompt_truncated"),
    ],
)
def test_auto_gets_each_part_to_the_model(upstream, api, name, case, avoids):
    found = turn(upstream, name, f"{case}-{api}", "auto")
    assert (found.calls, found.flags) == ([PING], {})
    assert (found.row["via"], found.row["avoids"], found.row["attempt"]) == ("chat", avoids, 1)


@other_apis
def test_auto_delivers_a_long_integer_by_chat_and_then_starts_there(upstream, api):
    found = turn(upstream, OLLAMA, f"long-integer-{api}", "auto", times=2)
    assert (found.calls, len(generations(upstream))) == ([("ping", {"host": "db1", "tries": LONG})], 3)
    assert "Calls arrive, because Toolglass repaired" in report("t.db")["summary"]["headline"]


@pytest.mark.parametrize("name", [OLLAMA, LLAMACPP])
def test_auto_gives_a_namespaces_member_its_namespace(upstream, name):
    [call] = turn(upstream, name, "namespace-responses", "auto").reply.calls
    assert (call.namespace, call.name) == ("net", "trace")


def test_the_answer_says_which_tool_auto_left_out_and_how_large_a_context_is_needed(upstream):
    assert turn(upstream, OLLAMA, "long-developer-responses", "auto").calls == [PING]
    summary = report("t.db")["summary"]
    assert "left out web_search" in " ".join(summary["details"])
    assert "allow 4096 or more" in summary["fix"]


@pytest.mark.parametrize("case", ["sound", "sound-whole"])
def test_openais_sdk_reads_the_chat_channel(upstream, case):
    with (
        serving(upstream, OLLAMA, "chat") as proxy,
        openai.OpenAI(base_url=proxy.base_url, api_key="no") as client,
    ):
        asked = dict(upstream.script.cases[f"{case}-responses"]["request"])
        if asked.pop("stream"):
            with client.responses.stream(**asked) as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.create(**asked)
    assert [(item.name, json.loads(item.arguments)) for item in response.output] == [PING]
    assert response.usage.output_tokens > 0


@pytest.mark.parametrize("case", ["sound", "sound-whole"])
def test_anthropics_sdk_reads_the_chat_channel(upstream, case):
    with (
        serving(upstream, OLLAMA, "chat") as proxy,
        anthropic.Anthropic(base_url=proxy.url, api_key="no") as client,
    ):
        asked = dict(upstream.script.cases[f"{case}-messages"]["request"])
        if asked.pop("stream"):
            with client.messages.stream(**asked) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(**asked)
    assert ([(block.name, block.input) for block in message.content], message.stop_reason) == (
        [PING],
        "tool_use",
    )
