import gzip
import json

import httpx
import pytest

from tests.support import wire
from tests.support.agent import run_episode
from tests.support.running import Serve, cli, cli_process, record, report, sql
from tests.support.wire import assistant, completion, exchange

CALL = '{"name": "get_tide", "arguments": {"harbour": "Oban"}}'
PING = '<tool_call>{"name": "ping", "arguments": {"host": "db1"}}</tool_call>'


def gated_stack(peer, seen):
    """It refuses tools, and its model writes a call and then answers from the result."""
    body = seen.json()
    if "tools" in body:
        return peer.reply(wire.recorded("ollama-gate").response_body, 400)
    answer = json.dumps({"answer": "3.71 m"}) if "response_format" in body else "3.71 m"
    return peer.say(seen, assistant(answer if "3.71" in body["messages"][-1]["content"] else CALL))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("channel", ["text", "constrained"])
def test_an_unmodified_loop_works_on_a_stack_that_refuses_tools(proxy, upstream, channel, streamed):
    upstream.script, run = gated_stack, f"{channel}-{streamed}"
    messages = run_episode(f"{proxy.url}/run/{run}/channel/{channel}/v1", "m", "Tide at Oban?", streamed)
    assert [message["role"] for message in messages[2:]] == ["assistant", "tool", "assistant"]
    assert messages[-1]["content"] == "3.71 m"
    rows = proxy.rows(f"run = '{run}'", 2)
    assert [(row["turn"], row["outcome"], row["blame"], row["tools_offered"]) for row in rows] == [
        (1, "text_call", None, 2),
        (2, "prose", None, 2),
    ]
    [group] = report(proxy.db, "--run", run)["groups"]
    assert (group["channel"], group["delivered"]["hits"], group["delivered"]["n"]) == (channel, 1, 1)


def test_all_four_bodies_are_kept_and_show_gives_the_difference(db, tmp_path, upstream):
    reply = wire.as_bytes(completion(assistant(PING)))
    upstream.script = lambda peer, seen: peer.reply(reply)
    with Serve(db, tmp_path, "--upstream", upstream.url, "--channel", "text") as serve:
        response = serve.chat()
        serve.stop()
    bodies = [
        cli("show", "last", "--db", db, "--body", name).raw
        for name in ("request", "sent", "response", "delivered")
    ]
    assert bodies == [wire.as_bytes(wire.request()), upstream.requests[0].body, reply, response.content]
    shown = cli("show", "last", "--db", db).out
    for line in (
        "- tools: [",
        "+ system: ",
        "- assistant: <tool_call>",
        "+ assistant calls ping",
        "+ finish: tool_calls",
    ):
        assert f"\n  {line}" in shown
    before = sql(db, "SELECT * FROM v_turns")
    cli("db", "reclassify", "--db", db)
    assert sql(db, "SELECT * FROM v_turns") == before


def test_rescue_leaves_the_request_and_an_ordinary_reply_alone(proxy, upstream):
    sent, reply = (
        json.dumps(wire.request(), indent=3).encode(),
        json.dumps(completion(assistant("Hi")), indent=3).encode(),
    )
    upstream.script = lambda peer, seen: peer.reply(reply)
    assert (proxy.chat(sent, "/channel/rescue").content, upstream.requests[0].body) == (reply, sent)


@pytest.mark.parametrize(
    "body", [completion(assistant(PING)), wire.stream(assistant(PING))], ids=["whole", "stream"]
)
def test_compressed_bodies_are_rewritten_and_restored(proxy, upstream, body):
    upstream.script = lambda peer, seen: peer.reply(
        gzip.compress(wire.as_bytes(body)), headers=[("Content-Encoding", "gzip")]
    )
    response = proxy.chat(
        gzip.compress(wire.as_bytes(wire.request())), "/channel/text", headers={"content-encoding": "gzip"}
    )
    assert "tools" not in upstream.requests[0].json()
    assert b'"finish_reason":"tool_calls"' in response.content
    assert proxy.row(response)["outcome"] == "text_call"


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_that_breaks_off_still_breaks_and_loses_no_text(proxy, upstream, streamed):
    def script(peer, seen):
        peer.start_stream(headers=[("Content-Type", "text/event-stream" if streamed else "application/json")])
        peer.chunk(wire.event({"content": PING[:30]}))
        peer.hang_up()

    upstream.script, received = script, []
    with (
        proxy.client.stream("POST", "/channel/text" + wire.CHAT, json=wire.request()) as response,
        pytest.raises(httpx.TransportError),
    ):
        received.extend(response.iter_raw())
    assert json.dumps(PING[:30]).encode() in b"".join(received)
    assert proxy.row(response)["outcome"] == "transport_error"


def test_a_request_that_cannot_be_rewritten_is_refused_and_recorded(proxy, upstream):
    response = proxy.chat(wire.request(response_format={"type": "json_object"}), "/channel/constrained")
    assert (response.status_code, upstream.requests) == (400, [])
    assert "`response_format` of its own" in response.json()["error"]["message"]
    assert (proxy.row(response)["outcome"], proxy.row(response)["channel"]) == (
        "proxy_refused",
        "constrained",
    )
    assert proxy.client.get("/channel/constrained/v1/models").status_code == 200


def test_a_channel_goes_by_label_then_model_then_default(sqlite_db, tmp_path, upstream):
    config = """
        version_lookup = false
        channel = "rescue"
        channels.cold = { base = "text", set = { temperature = 0 } }
        model_channels = { "smol*" = "cold" }
    """
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        asked = [("smollm2", ""), ("smollm2", "/channel/native"), ("granite", "")]
        rows = [serve.row(serve.chat(wire.request(model=model), prefix)) for model, prefix in asked]
        assert "constrained, cold" in serve.chat(prefix="/channel/nope").text
    assert [row["channel"] for row in rows] == ["cold", "native", "rescue"]
    assert upstream.requests[0].json()["temperature"] == 0


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ("[channels.a]\nbase = 'txt'", "channels.a.base"),
        ("[channels.a]\nbase = 'text'\nhint_template = 'Use tools'", "channels.a.hint_template"),
        ("[channels.a]\nbase = 'rescue'\nhint_place = 'user'", "channels.a.hint_place"),
        ("[channels.a]\nbase = 'text'\nremove = ['messages']", "channels.a.remove"),
        ("[channels.native]\nbase = 'text'", "channels.native"),
        ("[model_channels]\n'x*' = 'nope'", "model_channels.x*"),
    ],
)
def test_a_bad_channel_stops_start_up_and_names_the_key(tmp_path, upstream, config, key):
    (tmp_path / "toolglass.toml").write_text(config)
    assert cli_process("serve", "--upstream", upstream.url, "--port", 0, "--admin-port", 0).fails_with(key)


def test_a_model_that_read_the_hint_is_measured_though_the_stack_dropped_the_tools(sqlite_db):
    dropped = wire.recorded("llamacpp-hint-call-in-text")
    dropped.channel, dropped.traits = "hint", ["lists_tools", "restores"]
    record(sqlite_db, [dropped])
    built = report(sqlite_db)
    assert (built["groups"][0]["flags"], built["groups"][0]["fidelity"]["mean"]) == ({"tools_dropped": 1}, 1)
    assert "undefined" not in built["findings"][0]["message"]


@pytest.mark.parametrize(
    ("hits", "best", "words"),
    [((0, 8), "b", "b did best"), ((3, 6), None, "intervals overlap"), ((0, 7, 8), None, "Behind: a")],
)
def test_a_channel_is_called_best_only_when_the_intervals_say_so(sqlite_db, hits, best, words):
    good = dict(zip("abc", hits, strict=False))
    record(
        sqlite_db,
        [
            exchange(reply=None if n < good[name] else assistant(""), channel=name)
            for name in good
            for n in range(8)
        ],
    )
    assert [one["best"] for one in report(sqlite_db)["channels"]] == [best]
    assert words in " ".join(cli("report", "--db", sqlite_db).out.split())
