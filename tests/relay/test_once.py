"""A sound reply is parsed once and judged once, and the harness gets its very bytes."""

import time
from collections import Counter
from contextlib import nullcontext

import httpx
import orjson
import pytest

from tests.support import protocols, wire
from tests.support.apis import APIS, EveryApi, every_way, got, is_generation, post
from tests.support.auto import attempts, auto
from tests.support.running import sql
from tests.support.stack import tagged, tokens
from tests.support.witnessed import ask, ollama
from toolglass.api.connect import record_spooled
from toolglass.verdicts import verdict

NATIVE = [("c", "ping", {"host": "db1"})]
HELD_FOR_A_WHILE = ["\n", "Is a <", "b? See [", "1], {", "x} and `", "y`, as", "sistant", ". <to", "ast> <"]


@pytest.mark.parametrize("calls", [[], NATIVE], ids=["prose", "call"])
@pytest.mark.parametrize("channel", ["auto", "rescue"])
@every_way
def test_a_sound_reply_keeps_its_bytes(upstream, api, streamed, channel, calls):
    stack, body = EveryApi(), protocols.reply(api, HELD_FOR_A_WHILE, calls, streamed)

    def script(peer, seen):
        if not is_generation(seen):
            return stack(peer, seen)
        return (
            peer.stream(body, headers=[("Content-Type", APIS[api].framing.content_type)])
            if streamed
            else peer.reply(body)
        )

    with auto(upstream, script) as proxy:
        assert post(proxy, api, streamed, channel).content == wire.as_bytes(body)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", list(APIS))
def test_a_huge_integer_keeps_its_digits_on_a_second_attempt(upstream, api, streamed):
    huge = 123456789012345678901234567891
    stack = EveryApi(f"On it.\n{tagged('ping', host='db1', tries=huge)}")

    def script(peer, seen):
        if not is_generation(seen):
            return stack(peer, seen)
        if not streamed:
            return peer.reply(wire.error("error parsing tool call: invalid character"), 500)
        events = protocols.reply(api, ["On it.", "Never sent."], streamed=True)
        before = next(at for at, event in enumerate(events) if b"Never sent." in event)
        return peer.stream(events[:before], headers=[("Content-Type", APIS[api].framing.content_type)])

    with auto(upstream, script) as proxy:
        answer = post(proxy, api, streamed)
    assert got(answer, api)[1] == [("ping", {"host": "db1", "tries": huge})]
    assert (str(huge) in answer.text, [via for via, *_ in attempts()]) == (
        True,
        ["native", "raw"],
    )


def tapped(peer, seen):
    """Ollama's stream of some words and a call, with each token if that is asked for."""
    words, written = ["word0", " word1", " word2.\n"], tokens(tagged("ping", host="db1"))
    deltas = [*({"content": word} for word in words), {"tool_calls": [{"index": 0, **wire.call()}]}, {}]
    events = []
    for number, (delta, shown) in enumerate(
        zip(deltas, [*([word] for word in words), written, []], strict=True)
    ):
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else "tool_calls"}
        choice |= (
            {"logprobs": {"content": [{"token": one} for one in shown]}}
            if seen.json().get("logprobs")
            else {}
        )
        chunk = {"id": f"event{number}", "system_fingerprint": "fp_ollama", "choices": [choice]}
        events.append(b"data: %s\n\n" % wire.as_bytes(chunk))
    return peer.stream([*events, b"data: [DONE]\n\n"])


@pytest.fixture
def counts(monkeypatch):
    """How often each event and the request are parsed, and how many verdicts are made."""
    counted, loads, flags_of = Counter(), orjson.loads, verdict.flags_of

    def parsing(data):
        marks = [b"Is db1 up?", *(b'"event%d"' % number for number in range(5))]
        counted.update(mark for mark in marks if isinstance(data, bytes) and mark in data)
        return loads(data)

    monkeypatch.setattr(orjson, "loads", parsing)
    monkeypatch.setattr(verdict, "flags_of", lambda *given: counted.update(["verdict"]) or flags_of(*given))
    return counted


@pytest.mark.parametrize(
    ("prefix", "parses", "verdicts"),
    [
        ("/channel/auto", 1, 1),
        ("/channel/native/witness/on", 1, 1),
        ("/channel/text", 1, 0),
        ("/channel/native", 0, 0),
    ],
)
def test_the_relay_parses_and_judges_at_most_once_and_so_does_the_recorder(
    upstream, counts, prefix, parses, verdicts
):
    with auto(upstream, ollama(tapped)) as proxy:
        assert ask(proxy, prefix, stream=True).status_code == 200
        proxy._ask_to_stop()
        proxy._thread.join(30)
        assert counts.pop("verdict", 0) == verdicts
        assert list(counts.values()) == [1] * 6 * parses
        record_spooled(proxy.settings, 0)
    assert counts["verdict"] == 1
    [row] = sql("t.db", "SELECT stack, stack_version, said_from FROM v_exchanges")
    assert tuple(row.values()) == ("ollama", "0.24.0", "generation" if verdicts else None)


@pytest.mark.parametrize("ending", ["complete", "broken"])
def test_a_stream_that_is_read_in_batches_loses_nothing(upstream, ending):
    events = protocols.reply("chat", [f" word{number}" for number in range(300)], streamed=True)
    sent, received = events if ending == "complete" else events[:200], bytearray()

    def script(peer, seen):
        peer.start_stream()
        for event in sent:
            peer.chunk(event)
            time.sleep(0.0005)
        return peer.chunk(b"") if ending == "complete" else peer.hang_up()

    with (
        auto(upstream, script) as proxy,
        pytest.raises(httpx.HTTPError) if ending == "broken" else nullcontext(),
    ):
        url = f"{proxy.url}/channel/rescue{wire.CHAT}"
        with httpx.stream("POST", url, json=wire.request(stream=True), trust_env=False) as answer:
            for chunk in answer.iter_raw():
                received += chunk
    assert received == b"".join(sent)
