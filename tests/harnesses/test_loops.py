import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import harnesses, protocols
from tests.support.running import report

pytestmark = pytest.mark.filterwarnings("ignore")  # these are other people's libraries
ANSWER = "It is 3.71 m."


def model(together):
    """Two calls and an answer, the same in every episode. No episode moves on until all four have asked."""

    def script(peer, seen):
        together.wait()
        results, body = seen.body.count(b"3.71"), seen.json()
        name, arguments = "get_tide", {"harbour": ["Oban", "Leith"][results % 2]}
        if results >= 2 and b"final_answer" not in seen.body:
            return protocols.answer(peer, seen, ANSWER)
        if results >= 2:
            name, arguments = "final_answer", {"answer": ANSWER}
        if "tools" in body:
            return protocols.answer(peer, seen, calls=[(f"call_{uuid.uuid4().hex[:8]}", name, arguments)])
        written = json.dumps({"name": name, "arguments": arguments})
        return protocols.answer(peer, seen, f"<tool_call>\n{written}\n</tool_call>")

    return script


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("channel", ["native", "text"])
@pytest.mark.parametrize("harness", harnesses.PROTOCOL_OF, ids=lambda harness: harness.__name__)
def test_four_episodes_at_once_come_out_right(proxy, upstream, harness, channel, streamed):
    upstream.script = lambda peer, seen: protocols.answer(peer, seen, ANSWER)
    harness(proxy.url, "m", False)  # its imports are not safe to run in four threads at once
    upstream.script, run = model(threading.Barrier(4, timeout=30)), f"{harness.__name__}-{channel}-{streamed}"
    with ThreadPoolExecutor(4) as pool:
        answers = list(
            pool.map(lambda _: harness(f"{proxy.url}/run/{run}/channel/{channel}", "m", streamed), range(4))
        )
    assert answers == [ANSWER] * 4

    episodes = {}
    for row in proxy.rows(f"run = '{run}'", 12):
        episodes.setdefault(row["episode_id"], []).append((row["turn"], row["outcome"]))
        assert (row["protocol"], row["streamed"], row["blame"]) == (
            harnesses.PROTOCOL_OF[harness],
            streamed,
            None,
        )
    call = "valid_call" if channel == "native" else "text_call"
    last = call if harness is harnesses.smolagents else "prose"
    assert list(episodes.values()) == [[(1, call), (2, call), (3, last)]] * 4
    assert report(proxy.db, "--run", run, "--by", "model")["groups"][0]["delivered"]["mean"] == 1
