"""What was cached and read again, against llama.cpp's own timings."""

import httpx

from tests.support.agent import PROMPTS, SYSTEM, TOOLS
from tests.support.running import report, sql


def test_the_tokens_read_again_are_those_that_llamacpp_read_beyond_the_new_ones(live):
    history, timings = [], []
    for number, clock in enumerate(["noon", "noon", "one", "two"]):
        history.append({"role": "user", "content": PROMPTS[2 * number]})
        system = {"role": "system", "content": f"It is {clock}. " + f"{SYSTEM} " * 90}
        asked = {"messages": [system, *history], "tools": TOOLS, "max_tokens": 60, "temperature": 0}
        url = f"{live.url}/upstream/llamacpp-granite/episode/e/v1/chat/completions"
        reply = httpx.post(url, json=asked, timeout=300, trust_env=False).json()
        history.append(message := reply["choices"][0]["message"])
        history += [
            {"role": "tool", "tool_call_id": one["id"], "content": "3.7"}
            for one in message.get("tool_calls", [])
        ]
        timings.append(reply["timings"])
    assert live.stop() == 0
    rows = sql(live.db, "SELECT * FROM v_exchanges ORDER BY turn")
    assert [(row["cached_tokens"], row["prefill_ms"]) for row in rows] == [
        (one["cache_n"], one["prompt_ms"]) for one in timings
    ]
    for before, row, timing in zip(rows, rows[1:], timings[1:], strict=False):
        new = row["prompt_tokens"] - before["prompt_tokens"]
        assert row["reread_tokens"] == max(0, timing["prompt_n"] - new)
    assert rows[1]["reread_tokens"] < 10 < 1000 < rows[2]["reread_tokens"]
    print(said := report(live.db)["summary"]["details"][-1])
    assert "the system prompt changed" in said
