import pytest

from tests.support import harnesses
from tests.support.running import sql

pytestmark = pytest.mark.filterwarnings("ignore")
SDKS = [
    harnesses.openai_chat,
    harnesses.openai_responses,
    harnesses.anthropic_messages,
    harnesses.ollama_chat,
]
SETUPS = [("ollama", sdk) for sdk in SDKS] + [("llamacpp-granite", sdk) for sdk in SDKS[:3]]


@pytest.mark.parametrize(("upstream", "sdk"), SETUPS, ids=lambda value: getattr(value, "__name__", value))
def test_each_protocol_runs_a_tool_loop_on_a_real_stack(live, upstream, sdk):
    plain = {"helper": False} if (upstream, sdk) == ("llamacpp-granite", harnesses.openai_responses) else {}
    for channel in ("native", "text"):
        for streamed in (False, True):
            assert "3.71" in sdk(
                f"{live.url}/upstream/{upstream}/channel/{channel}", "granite", streamed, **plain
            )
    assert live.stop() == 0
    rows = sql(live.db, "SELECT * FROM v_exchanges ORDER BY started_at")
    called = ["valid_call"] * 2 + ["text_call"] * 2
    assert [(row["turn"], row["outcome"]) for row in rows] == [
        one for c in called for one in ((1, c), (2, "prose"))
    ]
    assert {(row["protocol"], row["blame"]) for row in rows} == {(harnesses.PROTOCOL_OF[sdk], None)}
    assert all(row["stack"] and row["stack_version"] for row in rows)
