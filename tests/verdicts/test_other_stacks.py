"""Real replies of llama-swap, LiteLLM, mlx-lm and Ollama 0.33, and LM Studio's as its users report them."""

import json

import pytest

from tests.support import wire
from toolglass.verdicts import classify

REPLIES = {
    one["id"]: one for one in map(json.loads, (wire.DATA / "today/replies.jsonl").read_bytes().splitlines())
}


def verdict_on(name):
    one = REPLIES[name]
    headers = list(one["response_headers"].items())
    body = one["response_body"].encode()
    return classify(
        wire.exchange(one["request"], body, one["status"], path=one["path"], response_headers=headers)
    )


@pytest.mark.parametrize(
    ("name", "stack", "blame", "words"),
    [
        ("llama-swap-unknown-model", "llama-swap", "harness", "`aliases`"),
        ("llama-swap-no-start", "llama-swap", "stack", "`cmd`"),
        ("llama-swap-call", "llama.cpp", None, ""),
        ("litellm-unknown-model", "litellm", "harness", "`model_name`"),
        ("litellm-down", "litellm", "stack", "`api_base`"),
        ("litellm-wrong-key", "litellm", "harness", "`master_key`"),
        ("litellm-ollama-prefix", "litellm", None, ""),
        ("mlx-lm-prose", "mlx-lm", "stack", "`--chat-template`"),
        ("mlx-lm-image", "mlx-lm", "harness", "no images"),
        ("mlx-lm-unknown-model", None, "harness", ""),
        ("mlx-lm-responses", None, "undetermined", "/channel/chat"),
        ("ollama-shared-runner", "ollama", "stack", "`ollama stop NAME`"),
    ],
)
def test_each_has_its_owner_and_its_fix(name, stack, blame, words):
    verdict = verdict_on(name)
    assert (verdict.stack, verdict.blame) == (stack, blame)
    assert words in (verdict.fix or "")


@pytest.mark.parametrize(
    ("envelope", "headers", "words"),
    [
        ({"system_fingerprint": "m", "model": "m", "stats": {}}, [], "lms log stream"),
        (
            {"system_fingerprint": "0.32.2-0.32.5-macOS-15.5-arm64-arm-64bit-applegpu_g16s"},
            [],
            "--log-level DEBUG",
        ),
        ({"system_fingerprint": "fp_ollama"}, [("x-litellm-version", "1.115.1")], "behind LiteLLM"),
        ({"system_fingerprint": "fp_ollama"}, [], "or `serve --witness` from now on"),
        ({}, [("openai-version", "2020-10-01")], "run `toolglass explain"),
    ],
)
def test_the_witness_is_advised_only_where_it_can_work(envelope, headers, words):
    swallowed = wire.completion(wire.assistant(""), **envelope)
    fix = classify(wire.exchange(reply=swallowed, response_headers=headers)).fix
    assert words in fix
    assert ("`serve --witness`" in fix) == ("serve" in words)


def test_ollamas_parser_is_never_advised_without_its_renderer():
    call = "<tool_call>\n<function=ping>\n<parameter=host>\ndb1\n</parameter>\n</function>\n</tool_call>"
    fix = classify(
        wire.exchange(reply=wire.completion(wire.assistant(call), system_fingerprint="fp_ollama"))
    ).fix
    assert "`RENDERER qwen3-coder` and `PARSER qwen3-coder`" in fix


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (
            'Error rendering prompt with jinja template: "Only user and assistant roles are supported!".',
            "Prompt Template",
        ),
        (
            "No models loaded. Please load a model in the developer page or use the 'lms load' command.",
            "`lms ls`",
        ),
    ],
)
def test_lm_studios_errors(message, words):
    verdict = classify(wire.exchange(reply={"error": message}, status=400))
    assert (verdict.stack, words in verdict.fix) == ("lmstudio", True)
