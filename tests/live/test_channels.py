import openai
import pytest

from tests.live.test_main_job import SETUPS
from tests.support.agent import PROMPTS, SYSTEM, TOOLS, run_episode
from tests.support.running import cli, report
from tests.support.suites import write_lines

WORKING = [("smollm2", "constrained"), ("granite", "text")]
TRIES = PROMPTS[:4]  # these models are small, so one success among a few prompts shows the mechanism


def sdk_loop(base_url, model, prompt, streamed):
    """The kinds of message that the episode went through."""
    messages = run_episode(base_url, model, prompt, streamed, turns=2)
    if isinstance(messages[-1], Exception):
        raise messages[-1]
    return [message["role"] for message in messages[2:]]


def langgraph_loop(base_url, model, prompt, streamed):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def get_tide(harbour: str) -> str:
        """Get the tide height at a harbour"""
        return "3.71 m"

    chat = ChatOpenAI(
        base_url=base_url, api_key="none", model=model, temperature=0, max_tokens=80, streaming=streamed
    )
    agent, roles = create_agent(chat, [get_tide], system_prompt=SYSTEM), []
    for state in agent.stream({"messages": [("user", prompt)]}, stream_mode="values"):
        roles = [{"ai": "assistant"}.get(message.type, message.type) for message in state["messages"][1:]]
        if len(roles) >= 3:
            break
    return roles


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("loop", [sdk_loop, langgraph_loop])
def test_a_channel_gets_an_unmodified_harness_working(live, loop, streamed):
    ollama = f"{live.url}/upstream/ollama"
    with pytest.raises(openai.BadRequestError, match="does not support tools"):
        loop(f"{ollama}/v1", "smollm2", PROMPTS[0], streamed)
    for model, channel in WORKING:
        episodes = (loop(f"{ollama}/channel/{channel}/v1", model, prompt, streamed) for prompt in TRIES)
        assert any(roles[:3] == ["assistant", "tool", "assistant"] for roles in episodes), (model, channel)
        assert live.rows(f"model = '{model}' AND turn = 2 AND status = 200 AND last_message LIKE '%3.71%'")


def with_gold(prompt, *values):
    name, keys = ("get_tide", ["harbour"]) if len(values) == 1 else ("book_berth", ["boat", "nights", "size"])
    return {
        "id": str(values[0]),
        "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}],
        "tools": TOOLS,
        "gold": {"calls": [{"name": name, "arguments": dict(zip(keys, values, strict=True))}]},
    }


GOLD = [
    *(["Oban"], ["Petrel", 3, "small"], ["Whitby"], ["Skua", 2, "large"]),
    *(["Dover"], ["Tern", 5, "small"], ["Falmouth"], ["Gannet", 1, "large"]),
]


def test_channels_side_by_side(live, tmp_path):
    for upstream, model in [*SETUPS, ("ollama", "granite-bare")]:
        for channel in ("native", "auto", "text", "constrained"):
            for prompt in PROMPTS:
                run_episode(
                    f"{live.url}/upstream/{upstream}/channel/{channel}/v1", model, prompt, False, turns=2
                )
    assert live.stop() == 0
    cases = [with_gold(prompt, *values) for prompt, values in zip(PROMPTS, GOLD, strict=True)]
    assert cli("label", write_lines(tmp_path / "gold.jsonl", cases), "--db", live.db).status == 0
    print("\n" + cli("report", "--db", live.db, "--full").out)

    built = report(live.db)
    groups = {(group["stack"], group["model"], group["channel"]): group for group in built["groups"]}
    assert [group["episodes"] for group in groups.values()] == [8] * 20
    assert groups["ollama", "smollm2", "native"]["outcomes"] == {"gated": 8}
    for stack in ("ollama", "llama.cpp"):
        assert groups[stack, "smollm2", "native"]["delivered"]["hits"] == 0
        assert groups[stack, "smollm2", "constrained"]["delivered"]["hits"] > 0
        assert groups[stack, "smollm2", "auto"]["delivered"]["hits"] > 0
        native, auto = (
            groups[stack, "granite", channel]["delivered"]["mean"] for channel in ("native", "auto")
        )
        assert auto >= native
    assert groups["ollama", "granite-bare", "auto"]["call_validity"]["hits"] > 0
    assert len(built["channels"]) == 5
