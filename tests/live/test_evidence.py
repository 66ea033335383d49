import json

import httpx
import pytest

from tests.support import wire
from tests.support.running import cli

STACK_FAULTS = {"gated", "tools_dropped", "schema_stripped", "prompt_truncated"}


@pytest.mark.parametrize(
    ("upstream", "model", "found", "absent", "status"),
    [
        ("ollama", "smollm2", {"gated"}, set(), 1),
        ("llamacpp-smollm2", "smollm2", {"tools_dropped"}, {"gated"}, 1),
        ("ollama", "granite", {"tool_choice_ignored", "schema_stripped"}, {"gated", "tools_dropped"}, 0),
        ("ollama", "granite-ctx512", {"prompt_truncated"}, {"gated", "tools_dropped"}, 0),
        ("llamacpp-granite", "granite", set(), STACK_FAULTS, 0),
    ],
)
def test_doctor(stacks, upstream, model, found, absent, status):
    ran = cli("doctor", "--upstream", stacks[upstream], "--model", model, "--format", "json")
    result = json.loads(ran.out)
    codes = {finding["code"] for finding in result["findings"]}
    print(upstream, model, sorted(codes), result["setups"][0]["delivered"])
    assert (found - codes, absent & codes, ran.status) == (set(), set(), status)
    assert result["setups"][0]["context_size"] == (512 if "512" in model else 4096)


@pytest.mark.parametrize(
    ("upstream", "flag"), [("ollama", "output_swallowed"), ("llamacpp-granite", "grammar_forced")]
)
@pytest.mark.parametrize("streamed", [False, True])
def test_explain_shows_the_call_to_a_removed_tool(live, upstream, flag, streamed):
    request = wire.RECORDS["llamacpp-removed-tool-renamed-toplogprobs"]["request"]
    plain = {key: value for key, value in request.items() if "logprobs" not in key} | {"stream": streamed}
    plain |= {"stream_options": {"include_usage": True}} if streamed else {}
    httpx.post(f"{live.url}/upstream/{upstream}{wire.CHAT}", json=plain, timeout=120, trust_env=False)
    assert live.stop() == 0
    ran = cli("explain", "last", "--db", live.db)
    print("\n" + ran.out)
    assert '{"name":"get_wind","arguments":{"harbour":"Dover"}}' in ran.out.replace(" ", "")
    shown = cli("show", "last", "--db", live.db, "--format", "json").json()
    assert flag in [one["flag"] for one in shown["flags"]]
    assert shown["blame"] == ("model" if upstream == "ollama" else "stack")


def test_a_refused_run_is_better_on_a_template_with_tools(stacks):
    sampling = ["--temperature", 0, "--max-tokens", 100]
    cli(
        "run", "basics", "--upstream", stacks["ollama"], "--model", "granite-bare", "--run", "bare", *sampling
    )
    ran = cli(
        "replay", "bare", "--model", "granite", "--until-decided", "--concurrency", 1, "--format", "json"
    )
    [found] = ran.json()["replays"]
    print("\n", found["stopping"], "\n" + cli("compare", "bare", "bare+granite").out)
    assert (found["verdict"], found["rate"]) == ("better", "delivered")
    assert found["stopping"]["saved"] > 0.5
    assert cli("compare", "bare", "bare+granite", "--format", "json").json()["verdict"] == "better"
