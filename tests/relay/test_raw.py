"""The `raw` channel, through real SDKs."""

import itertools

import anthropic
import httpx
import ollama
import openai
import pytest

from tests.support import protocols, wire
from tests.support.running import eventually
from tests.support.stack import Stack, tagged
from tests.support.threaded import ThreadedProxy
from toolglass_adapters.protocols import PROTOCOLS

SAID = "<think>Ping it.</think>\nOn it.\n" + tagged("ping", host=" db1", tries=2**53 + 1)
ARGUMENTS = {"host": " db1", "tries": 2**53 + 1}
BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}


@pytest.fixture
def raw(upstream):
    upstream.script = Stack("llama.cpp", model=lambda _prompt: SAID)
    with ThreadedProxy(upstream.url, channel="raw") as proxy:
        yield proxy


def post(proxy, name="chat", **fields):
    body = protocols.request(name, with_history=True) | fields
    return httpx.post(proxy.url + protocols.PATHS[name], json=body, trust_env=False)


def completion_asked(upstream):
    return next(seen.json() for seen in reversed(upstream.requests) if seen.target == "/completion")


def test_each_api_gets_reasoning_text_calls_and_usage(raw, upstream):
    for name, streamed in itertools.product(("chat", "responses", "messages"), (False, True)):
        answer = post(raw, name, stream=streamed, stream_options={"include_usage": True})
        reply, row = BY_NAME[name].read_reply(answer.content), raw.show(answer.headers["x-toolglass-id"]).row
        assert (reply.reasoning, reply.content, reply.streamed) == ("Ping it.", "On it.\n", streamed)
        assert [(call.name, call.arguments) for call in reply.calls] == [("ping", ARGUMENTS)]
        assert reply.prompt_tokens > reply.completion_tokens > 0
        assert (row["outcome"], row["blame"], row["said"]) == ("text_call", None, SAID)
        assert completion_asked(upstream)["prompt"].endswith("<tool>up")


def test_the_sdks_read_its_streams(raw):
    with openai.OpenAI(base_url=raw.base_url, api_key="k") as client:
        with client.chat.completions.stream(
            model="m", messages=[wire.user("Hi")], extra_body={"tools": wire.TOOLS}
        ) as events:
            assert events.get_final_completion().choices[0].message.tool_calls[0].function.name == "ping"
        with client.responses.stream(**protocols.request("responses")) as events:
            assert [item.type for item in events.get_final_response().output] == [
                "reasoning",
                "message",
                "function_call",
            ]
    client = anthropic.Anthropic(base_url=raw.url, api_key="k")
    with client, client.messages.stream(max_tokens=500, **protocols.request("messages")) as events:
        assert [block.type for block in events.get_final_message().content] == [
            "thinking",
            "text",
            "tool_use",
        ]
    client = ollama.Client(host=raw.url, headers={"connection": "close"})
    chunks = list(client.chat("m", [wire.user("Hi")], tools=wire.TOOLS, stream=True))
    assert [call.function.name for one in chunks for call in one.message.tool_calls or []] == ["ping"]


def test_sampling_stop_strings_and_the_limit_carry_over(raw, upstream):
    settings = {"temperature": 0.3, "top_k": 7, "seed": 5, "dry_multiplier": 0.8}
    answer = post(raw, max_tokens=3, stop="END", **settings)
    assert completion_asked(upstream).items() >= (settings | {"n_predict": 3, "stop": ["END"]}).items()
    assert answer.json()["choices"][0]["finish_reason"] == "length"
    post(raw, "messages", max_tokens=9, stop_sequences=["END"], top_k=7)
    assert completion_asked(upstream).items() >= {"n_predict": 9, "stop": ["END"], "top_k": 7}.items()


def test_what_it_cannot_carry_is_refused_with_the_reason(raw, upstream):
    picture = wire.user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}])
    for fields, why in [
        ({"messages": [picture]}, "an image"),
        ({"n": 2}, "several choices"),
        ({"logprobs": True}, "log-prob"),
    ]:
        answer = post(raw, **fields)
        assert (answer.status_code, why in answer.json()["error"]["message"]) == (400, True)
    assert not any(seen.target == "/completion" for seen in upstream.requests)


def test_a_stacks_error_keeps_its_status_and_words(raw, upstream):
    sound = upstream.script
    refusal = wire.error("the request exceeds the available context size")
    upstream.script = lambda peer, seen: (
        peer.reply(refusal, 400) if seen.target == "/completion" else sound(peer, seen)
    )
    answer = post(raw, "messages", stream=True)
    assert (answer.status_code, answer.json()["error"]["message"]) == (400, refusal["error"]["message"])


def test_hanging_up_ends_the_completion(raw, upstream):
    sound, ended = upstream.script, []

    def endless(peer, seen):
        if seen.target != "/completion":
            return sound(peer, seen)
        peer.start_stream()
        peer.chunk(b'data: {"content": "Well", "stop": false}\n\n')
        return ended.append(peer.wait_for_hang_up())

    upstream.script = endless
    with httpx.stream("POST", raw.url + wire.CHAT, json=wire.request(stream=True), trust_env=False) as answer:
        assert b"Well" in next(answer.iter_raw())
    assert eventually(lambda: ended) == [True]


def test_an_unknown_upstream_is_refused(upstream):
    upstream.script = Stack(None)
    with ThreadedProxy(upstream.url, channel="raw") as proxy:
        assert "no Ollama, llama.cpp, vLLM or SGLang" in post(proxy).text
