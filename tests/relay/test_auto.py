"""The `auto` channel in front of stacks with known faults."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.support import protocols, wire
from tests.support.auto import DELIVERED, PING, attempts, auto, calls_in, obeying, with_chat
from tests.support.recorded_stack import RecordedStack
from tests.support.running import Serve, cli, eventually, report
from tests.support.stack import Stack, tagged
from tests.support.witnessed import ask, generations, with_tokens
from toolglass_adapters.protocols import CHAT, PROTOCOLS


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("flavour", "fault", "outcome", "via"),
    [
        ("ollama", "gate", "gated", "text"),
        ("llama.cpp", "no_jinja", "gated", "raw"),
        ("llama.cpp", "drops_tools", "prose", "text"),
        ("ollama", "parse_error", "server_parse_failure", "raw"),
    ],
)
def test_the_first_request_succeeds_and_the_next_goes_straight(
    upstream, flavour, fault, outcome, via, streamed
):
    with auto(upstream, Stack(flavour, fault, model=obeying)) as proxy:
        for _ in range(2):
            answer = ask(proxy, stream=streamed)
            assert (answer.status_code, calls_in(answer)) == (200, DELIVERED)
            assert CHAT.read_reply(answer.content).content == ""
    assert attempts() == [("native", 1, outcome, 1), (via, 2, "text_call", 0), (via, 1, "text_call", 0)]
    built = report("t.db")
    [finding] = built["findings"]
    assert (finding["repaired"], finding["avoided"], "channel/" in finding["fix"]) == (1, 1, False)
    assert built["groups"][0]["delivered"]["mean"] == 1


def test_a_sound_set_up_costs_one_generation_and_keeps_its_bytes(upstream):
    stack = Stack("llama.cpp", model=obeying)
    with auto(upstream, stack, witness=True) as proxy:
        streamed, whole = ask(proxy, stream=True), ask(proxy)
    assert streamed.content == b"".join(wire.stream(wire.assistant("", wire.call(call_id="c0"))))
    assert (calls_in(whole), len(generations(upstream))) == (DELIVERED, 2)
    assert attempts() == [("native", 1, "valid_call", 0)] * 2


WRITTEN = {
    "call": {"host": "db1"},
    "split-character": {"host": "🦀é"},
    "long-integer": {"host": "db1", "tries": 9007199254740995},
}


@pytest.mark.parametrize("way", ["whole", "streamed"])
@pytest.mark.parametrize(
    ("name", "case", "repaired"),
    [
        ("ollama-right", "long-integer", 1),
        ("ollama-right", "split-character", 0),
        ("vllm-wrong-parser", "call", 1),
        ("sglang-wrong-parser", "call", 1),
        ("sglang-right", "long-integer", 0),
        ("sglang-right", "split-character", 0),
    ],
)
def test_a_right_call_is_delivered_from_the_same_generation(upstream, name, case, repaired, way):
    stack = RecordedStack(name)
    with auto(upstream, stack) as proxy:
        answer = httpx.post(
            proxy.url + wire.CHAT, json=stack.cases[f"{case}-{way}"]["request"], trust_env=False
        )
    assert calls_in(answer) == [("ping", WRITTEN[case])]
    assert [(via, mended) for via, _, _, mended in attempts()] == [("native", repaired)]


@pytest.mark.parametrize(
    ("said", "sent", "calls", "text"),
    [
        (tagged("pong", host="db1"), wire.assistant(""), [("pong", {"host": "db1"})], ""),
        (PING + tagged("pong"), wire.assistant("", wire.call()), [*DELIVERED, ("pong", {})], ""),
        (PING[:30], wire.assistant(""), [], PING[:30]),
        (
            f"I did not run {PING} at all.",
            wire.assistant("I did not run", wire.call()),
            [],
            f"I did not run {PING} at all.",
        ),
    ],
    ids=["unknown tool", "second call", "broken", "quoted"],
)
def test_what_the_model_wrote_is_delivered_as_it_is(upstream, said, sent, calls, text):
    script = with_chat(Stack("ollama"), lambda peer, _: peer.reply(with_tokens(sent, said)))
    with auto(upstream, script) as proxy:
        answer = ask(proxy)
    assert (calls_in(answer), CHAT.read_reply(answer.content).content) == (calls, text)


def test_no_call_is_delivered_from_text_that_lost_a_character(upstream):
    lossy = with_tokens(
        wire.assistant(""), '<tool_call>{"name": "ping", "arguments": {"host": "\ufffd"}}</tool_call>'
    )
    stack = Stack("ollama", model=lambda _: tagged("ping", host="é"))
    with auto(upstream, with_chat(stack, lambda peer, _: peer.reply(lossy))) as proxy:
        assert calls_in(ask(proxy)) == [("ping", {"host": "é"})]


@pytest.mark.parametrize(("again", "text"), [("On it. Soon.", "On it. Soon."), ("No idea.", "On it.")])
@pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol.name)
def test_what_has_been_streamed_is_never_repeated_or_contradicted(upstream, protocol, again, text):
    stack, path = Stack("ollama", model=lambda _: f"{again}\n{PING}"), protocols.PATHS[protocol.name]

    def script(peer, seen):
        if b"_debug_render_only" in seen.body:
            return peer.reply({"_debug_info": {"rendered_template": stack.render(seen.json())}})
        if seen.target != path:
            return stack(peer, seen)
        events = protocols.reply(protocol.name, ["On it.", "Never sent."], streamed=True)
        before = next(at for at, event in enumerate(events) if b"Never sent." in event)
        return peer.stream(events[:before], headers=[("Content-Type", protocol.framing.content_type)])

    with auto(upstream, script) as proxy:
        answer = httpx.post(
            proxy.url + path, json=protocols.request(protocol.name) | {"stream": True}, trust_env=False
        )
    reply = protocol.read_reply(answer.content)
    assert (reply.content.strip(), calls_in(answer, protocol), reply.end_marker) == (text, DELIVERED, True)


def test_prose_streams_on_while_a_call_is_held(upstream):
    got = []

    def slowly(peer, _seen):
        first, text, *rest = wire.stream(wire.assistant("Hi.", wire.call()))
        peer.start_stream()
        peer.chunk(first + text + b"".join(rest[:-2]))
        eventually(lambda: got)
        for data in [*rest[-2:], b""]:
            peer.chunk(data)

    with (
        auto(upstream, with_chat(Stack("llama.cpp"), slowly)) as proxy,
        httpx.stream(
            "POST", proxy.url + wire.CHAT, json=wire.request(stream=True), trust_env=False
        ) as answer,
    ):
        got += answer.iter_raw()
    assert (b"Hi." in got[0], b"ping" in got[0], b"ping" in b"".join(got)) == (True, False, True)


def test_an_image_goes_by_another_channel_than_raw(upstream):
    picture = wire.user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}])
    with auto(upstream, Stack("llama.cpp", "no_jinja", model=obeying)) as proxy:
        assert calls_in(ask(proxy)) == calls_in(ask(proxy, messages=[picture])) == DELIVERED
    assert [via for via, *_ in attempts()] == ["native", "raw", "text"]


def test_a_request_that_is_turned_away_changes_nothing(upstream):
    stack = Stack("llama.cpp", "mangles", model=obeying)
    with auto(upstream, stack) as proxy:
        ask(proxy)
        upstream.script = lambda peer, _: peer.reply(wire.error("Loading model"), 503)
        assert ask(proxy).status_code == 503
        upstream.script = stack
        assert calls_in(ask(proxy)) == DELIVERED


@pytest.mark.parametrize(
    ("tries", "again", "delivered"), [(2**53, 2**53 + 1, 2**53 + 1), (2**53, None, 2**53)]
)
def test_an_integer_that_may_have_been_rounded_unseen_is_checked(upstream, tries, again, delivered):
    stack = Stack(
        "llama.cpp", model=lambda _: tagged("ping", host="a", tries=again) if again else "Which host?"
    )
    sent = wire.assistant(None, wire.call(arguments=json.dumps({"host": "a", "tries": tries})))
    with auto(upstream, with_chat(stack, lambda peer, seen: peer.say(seen, sent))) as proxy:
        assert calls_in(ask(proxy, stream=True)) == [("ping", {"host": "a", "tries": delivered})]


def test_a_gateway_that_lets_no_completion_through_leads_to_text(upstream):
    stack = Stack("llama.cpp", "no_jinja", model=obeying)

    def script(peer, seen):
        return peer.reply(b"forbidden", 403) if seen.target == "/completion" else stack(peer, seen)

    with auto(upstream, script) as proxy:
        assert calls_in(ask(proxy)) == calls_in(ask(proxy)) == DELIVERED
    assert [via for via, *_ in attempts()] == ["native", "raw", "text", "text"]


def test_a_model_that_cannot_keep_to_the_hint_is_asked_under_a_constraint(upstream):
    def weak(peer, seen):
        if "tools" in seen.json():
            return peer.reply(wire.error("registry.ollama.ai/library/m:latest does not support tools"), 400)
        is_held = "response_format" in seen.json()
        return peer.say(
            seen, wire.assistant(PING[11:-12] if is_held else '<tool_call>{"name": "ping", "argu')
        )

    stack = Stack(None)
    with auto(
        upstream, lambda peer, seen: (weak if seen.target == wire.CHAT else stack)(peer, seen)
    ) as proxy:
        assert calls_in(ask(proxy)) == calls_in(ask(proxy, stream=True)) == DELIVERED
    assert [via for via, *_ in attempts()] == ["native", "text", "constrained", "text", "constrained"]


@pytest.mark.parametrize("status", [401, 404, 429, 503])
def test_an_error_that_no_channel_can_mend_is_passed_on_once(upstream, status):
    script = with_chat(Stack("ollama"), lambda peer, _: peer.reply(wire.error("No."), status))
    with auto(upstream, script) as proxy:
        answer = ask(proxy, stream=True)
    assert (answer.status_code, answer.json(), len(attempts())) == (status, wire.error("No."), 1)


@pytest.mark.parametrize("changed", ["version", "digest"])
def test_what_was_learned_is_dropped_when_the_stack_or_the_model_changes(upstream, changed):
    stack = Stack("ollama", "gate", model=obeying)
    with auto(upstream, stack) as proxy:
        ask(proxy)
        stack.faults.clear()
        ask(proxy)
        setattr(stack, changed, "0.25.0")
        ask(proxy)
    assert [via for via, *_ in attempts()] == ["native", "text", "text", "native"]


def test_workers_share_what_they_learn_and_show_it(upstream, sqlite_db, tmp_path):
    upstream.script = Stack("ollama", "gate", model=obeying)
    with Serve(
        sqlite_db, tmp_path, "--upstream", upstream.url, "--channel", "auto", "--workers", "2"
    ) as serve:
        with ThreadPoolExecutor(8) as pool:
            assert list(map(calls_in, pool.map(lambda _: ask(serve), range(8)))) == [DELIVERED] * 8
        upstream.requests.clear()
        assert [calls_in(ask(serve)) for _ in range(8)] == [DELIVERED] * 8
        assert not any("tools" in body for body in generations(upstream))
        [lesson] = httpx.get(serve.admin + "/api/status", trust_env=False, timeout=60).json()["learned"]
    assert lesson == {
        "upstream": upstream.url.removeprefix("http://"),
        "model": "m",
        "protocol": "chat",
        "channel": "text",
        "cause": "ollama:no_tool_template",
    }


def test_asking_again_has_a_deadline(upstream):
    stack = Stack("llama.cpp", "parse_error", model=obeying)
    script = lambda peer, seen: peer.wait_for_hang_up() if seen.target == "/completion" else stack(peer, seen)  # noqa: E731
    with auto(upstream, script, replay_timeout=0.3) as proxy:
        answer = ask(proxy)
    assert (answer.status_code, "raw got no reply" in answer.text) == (504, True)


def test_it_stops_when_the_client_hangs_up(upstream):
    stack, ended = Stack("llama.cpp", "no_jinja", model=obeying), []

    def script(peer, seen):
        return ended.append(peer.wait_for_hang_up()) if seen.target == "/completion" else stack(peer, seen)

    with auto(upstream, script) as proxy:
        with pytest.raises(httpx.ReadTimeout):
            ask(proxy, timeout=1.5)
        assert eventually(lambda: ended) == [True]
    assert attempts() == [("native", 1, "gated", 0), ("raw", 2, "client_abort", 0)]


def test_a_reply_that_is_too_large_to_hold_goes_on_whole(upstream):
    long = wire.assistant("word " * 5000, wire.call())
    with auto(
        upstream, with_chat(Stack(None), lambda peer, seen: peer.say(seen, long)), max_body_mb=0.01
    ) as proxy:
        for streamed in (False, True):
            reply = CHAT.read_reply(ask(proxy, stream=streamed).content)
            assert (reply.content, len(reply.calls)) == (long["content"], 1)


def test_attempts_keep_their_marks_through_an_export(upstream):
    with auto(upstream, Stack("ollama", "gate", model=obeying)) as proxy:
        ask(proxy)
    before = attempts()
    Path("out.jsonl").write_bytes(cli("export", "--db", "t.db").raw)
    assert cli("import", "out.jsonl", "--db", "copy.db").status == 0
    assert attempts("copy.db") == before


@pytest.mark.parametrize(("frame", "via"), [("<user>{}<assistant>", "text"), ("{}", "constrained")])
def test_the_hint_reaches_a_model_whose_template_has_no_system_message(upstream, frame, via):
    def model(prompt):
        written = PING if via == "text" else '{"name": "ping", "arguments": {"host": "db1"}}'
        return written if "Check that a host answers" in prompt else ""

    stack = Stack("ollama", "gate", model=model)
    stack.render = lambda body: "".join(
        frame.format(one["content"]) for one in body["messages"] if one["role"] != "system"
    )
    with auto(upstream, stack) as proxy:
        assert [calls_in(ask(proxy)) for _ in range(2)] == [DELIVERED] * 2
    assert [attempt[0] for attempt in attempts()] == ["native", via, via]
