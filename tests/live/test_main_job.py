from tests.support.agent import PROMPTS, run_episode
from tests.support.running import cli, report

SETUPS = [
    ("ollama", "granite"),
    ("ollama", "smollm2"),
    ("llamacpp-granite", "granite"),
    ("llamacpp-smollm2", "smollm2"),
]


def test_one_report_tells_the_stacks_faults_from_the_models(live):
    for upstream, model in SETUPS:
        for number, prompt in enumerate(PROMPTS):
            run_episode(f"{live.url}/upstream/{upstream}/v1", model, prompt, streamed=number >= 4)
    assert live.stop() == 0
    print("\n" + cli("report", "--db", live.db).out)

    built = report(live.db)
    groups = {(group["stack"], group["model"]): group for group in built["groups"]}
    assert [group["episodes"] for group in groups.values()] == [8] * 4
    for stack in ("ollama", "llama.cpp"):
        assert groups[stack, "granite"]["outcomes"]["valid_call"] >= 6
        assert groups[stack, "granite"]["turns"] > 8
        assert "tools_dropped" not in groups[stack, "granite"]["flags"]
        assert groups[stack, "smollm2"]["fidelity"] is None
    assert groups["ollama", "smollm2"]["outcomes"] == {"gated": 8}
    assert groups["llama.cpp", "smollm2"]["flags"]["tools_dropped"] == 8
    assert [(finding["code"], finding["blame"]) for finding in built["findings"][:2]] == [
        ("gated", "stack"),
        ("tools_dropped", "stack"),
    ]
