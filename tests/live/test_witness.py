"""The witness on all four stacks."""

import json
import os

import httpx
import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli

PROMPTS = [
    "Is db1 up?",
    "Ping the host café-é.",
    "Ping web1 and web2, 3 tries each.",
    "Ping the host 🦀.",
    "Say hello.",
]
TOOLS = [
    *wire.TOOLS,
    wire.tool("get_weather", "Get the weather in a city", ["city"], city={"type": "string"}),
]
VARIABLES = {
    "ollama": "TOOLGLASS_LIVE_OLLAMA",
    "llama.cpp": "TOOLGLASS_LIVE_LLAMACPP_GRANITE",
    "vllm": "TOOLGLASS_LIVE_VLLM",
    "sglang": "TOOLGLASS_LIVE_SGLANG",
}


@pytest.fixture(params=VARIABLES)
def setup(request):
    """A stack's name, its URL, and its model."""
    if not (url := os.environ.get(VARIABLES[request.param])):
        pytest.skip(f"{VARIABLES[request.param]} is not set")
    listed = httpx.get(f"{url}/v1/models", trust_env=False).json()["data"]
    return request.param, url, "granite" if request.param == "ollama" else listed[0]["id"]


def calls(verdict):
    return [(call.name, call.arguments) for call in verdict.calls]


def ask(url, body):
    return httpx.post(url + wire.CHAT, json=body, timeout=300, trust_env=False)


@pytest.mark.parametrize("stream", [False, True])
def test_what_was_said_holds_the_calls_that_were_delivered(setup, stream):
    stack, url, model = setup
    bodies = [
        wire.request(wire.user(text), model=model, tools=TOOLS, temperature=0.8, max_tokens=90, stream=stream)
        for text in PROMPTS * 2
    ]
    with toolglass.serve(url, witness=True) as proxy:
        replies = [ask(proxy.url, body) for body in bodies]
        rows = [proxy.show(reply.headers["x-toolglass-id"]).row for reply in replies]
    compared = 0
    for body, reply, row in zip(bodies, replies, rows, strict=True):
        print(row["outcome"], row["blame"], row["said_from"], repr(row["said"]))
        assert row["stack"] == stack
        assert '"logprobs":{' not in reply.text
        if row["outcome"] == "valid_call" and row["said"] and "\ufffd" not in row["said"]:
            written = toolglass.classify(body, wire.completion(wire.assistant(row["said"])))
            assert calls(written) == calls(toolglass.classify(body, reply.content)) or row["blame"] in (
                "stack",
                "model",
            )
            compared += row["blame"] is None
    assert compared >= 3


def test_doctor_reads_the_prompt_and_checks_values(setup):
    _, url, model = setup
    [found] = json.loads(cli("doctor", "--upstream", url, "--model", model, "--format", "json").out)["setups"]
    print(json.dumps(found, indent=1))
    assert "values" in json.dumps(found["checks"])
    assert "rendered prompt" in json.dumps(found["checks"])
