"""The witness in front of recordings of the four stacks, whose model wrote a known text."""

import json
from contextlib import suppress

import httpx
import openai
import pytest

from tests.support import wire
from tests.support.recorded_stack import FOLDER, RecordedStack
from tests.support.threaded import ThreadedProxy
from toolglass.verdicts.differences import same_text

VARYING = {"id", "created", "timings", "prompt_tokens_details"}  # the last has the tokens that were cached


def steady(value):
    """A reply without what differs from one request to the next."""
    if not isinstance(value, dict):
        return [steady(item) for item in value] if isinstance(value, list) else value
    kept = {key: steady(item) for key, item in value.items() if key not in VARYING}
    with suppress(KeyError, TypeError, ValueError):  # Ollama orders a call's arguments at random
        kept["arguments"] = json.loads(kept["arguments"])
    return kept


def events(body):
    lines = [line[5:] for line in body.splitlines() if line.startswith("data:")] or [body]
    return [steady(json.loads(line)) if "{" in line else line for line in lines]


def witnessed(upstream, name):
    """Each case of a recording, with the reply that the harness got and the stored exchange."""
    upstream.script = stack = RecordedStack(name)
    with ThreadedProxy(upstream.url, witness=True) as proxy, httpx.Client(trust_env=False) as client:
        replies = [client.post(proxy.url + wire.CHAT, json=case["request"]) for case in stack.cases.values()]
        return {
            case["id"]: (case, reply, proxy.show(reply.headers["x-toolglass-id"]))
            for case, reply in zip(stack.cases.values(), replies, strict=True)
        }


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.jsonl")))
def test_the_harness_gets_the_same_reply_and_the_right_party_the_blame(upstream, name):
    for case, reply, stored in witnessed(upstream, name).values():
        row = stored.row
        assert (reply.status_code, events(reply.text)) == (case["status"], events(case["reply"])), case["id"]
        assert same_text(row["said"], case["said"]), case["id"]
        assert (row["blame"], row["basis"]) == (case["fault"], "witness"), case["id"]
        assert (row["fix"] is None) == (case["fault"] is None)


def test_a_changed_value_is_quoted_with_its_path(upstream):
    _, _, stored = witnessed(upstream, "ollama-right")["long-integer-streamed"]
    assert {flag["flag"]: flag["detail"] for flag in stored.flags} == {
        "call_altered": "ping.tries was written as 9007199254740995, and arrived as 9007199254740996"
    }
    assert (stored.row["outcome"], stored.row["said_from"]) == ("valid_call", "generation")


@pytest.mark.parametrize(
    ("name", "fix", "said_from"),
    [
        ("vllm-wrong-parser", "`--enable-auto-tool-choice --tool-call-parser hermes`", "generation"),
        ("sglang-wrong-parser", "`--tool-call-parser qwen`", "generation"),
        ("ollama-wrong-parser", "`PARSER qwen3-coder`", "replay"),
    ],
)
def test_the_right_parser_is_named(upstream, name, fix, said_from):
    row = witnessed(upstream, name)["call-whole"][2].row
    assert fix in row["fix"]
    assert "db1" in row["reason"]
    assert row["said_from"] == said_from


@pytest.mark.parametrize("name", ["ollama-right", "llama.cpp-right", "vllm-right", "sglang-right"])
def test_openais_sdk_sees_nothing_that_it_did_not_ask_for(upstream, name):
    upstream.script = stack = RecordedStack(name)
    whole, streamed = stack.cases["call-whole"], stack.cases["call-streamed"]
    with (
        ThreadedProxy(upstream.url, witness=True) as proxy,
        openai.OpenAI(base_url=proxy.base_url, api_key="none") as client,
    ):
        create = client.chat.completions.create
        assert [steady(create(**whole["request"]).to_dict(warnings=False))] == events(whole["reply"])
        chunks = [steady(chunk.to_dict(warnings=False)) for chunk in create(**streamed["request"])]
        assert chunks == events(streamed["reply"])[:-1]


def test_a_client_that_asks_for_logprobs_keeps_them(upstream):
    upstream.script = stack = RecordedStack("ollama-right")
    case = stack.cases["call-whole"]
    with (
        ThreadedProxy(upstream.url, witness=True) as proxy,
        openai.OpenAI(base_url=proxy.base_url, api_key="none") as client,
    ):
        tokens = client.chat.completions.create(**case["request"], logprobs=True).choices[0].logprobs.content
        assert "".join(one.token for one in tokens) == proxy.show("last").row["said"] == case["said"]
