"""A turn that works without `auto` works with it, whatever `auto` has guessed or learned."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import pytest

from tests.support import protocols, wire
from tests.support.apis import APIS, EveryApi, every_way, got, is_generation, post, with_result
from tests.support.auto import DELIVERED, PING, attempts, auto, calls_in, obeying, with_chat
from tests.support.running import eventually, report
from tests.support.stack import Stack, tokens
from tests.support.witnessed import ask
from toolglass.relay import keep_alive
from toolglass.upstream import state

NATIVE = [("c", "ping", {"host": "db1"})]
TOO_LONG = "the input length exceeds the context length"


def streamed_to(events, proxy, api, channel):
    """Adds each event that has data to `events` as it comes, since a comment keeps no agent waiting."""
    protocol, framer = APIS[api], APIS[api].framing.framer()
    url, asked = f"{proxy.url}/channel/{channel}{protocols.PATHS[api]}", protocols.request(api)
    asked |= {"stream": True, "model": f"{api} {channel}"}
    with httpx.stream("POST", url, json=asked, timeout=30, trust_env=False) as answer:
        for chunk in answer.iter_raw():
            events += [event for event in framer.feed(chunk) if any(protocol.framing.contents(event))]
    reply = protocol.read_reply(b"".join(events))
    return reply.content, [(one.name, one.arguments) for one in reply.calls]


def test_holding_a_call_is_never_silence(upstream):
    """The stack stops part-way through a call, and goes on only once the harness has had further events."""
    stack = EveryApi(PING)
    arrived = {(api, channel): [] for api in APIS for channel in ("auto", "rescue", "raw", "text")}

    def halting(peer, seen):
        if not (is_generation(seen) or seen.target == "/api/generate"):
            return stack(peer, seen)
        api, channel = seen.json()["model"].split()
        pieces = wire.pieces(PING, 7)
        if seen.target == "/api/generate":
            lines = [*({"response": piece, "done": False} for piece in pieces), {"done": True}]
            events, kind = [json.dumps(one).encode() + b"\n" for one in lines], "application/x-ndjson"
        else:
            written = ([], NATIVE) if channel == "auto" else (pieces, [])
            events, kind = protocols.reply(api, *written, streamed=True), APIS[api].framing.content_type

        def paced():
            yield from events[: (half := (len(events) + 1) // 2)]
            time.sleep(1)
            before = len(arrived[api, channel])
            eventually(lambda: len(arrived[api, channel]) > before, 15)
            yield from events[half:]

        return peer.stream(paced(), headers=[("Content-Type", kind)])

    with auto(upstream, halting) as proxy, ThreadPoolExecutor(len(arrived)) as pool:
        results = pool.map(lambda way: streamed_to(arrived[way], proxy, *way), arrived)
        assert dict(zip(arrived, results, strict=True)) == dict.fromkeys(arrived, ("", DELIVERED))


@every_way
@pytest.mark.parametrize(
    ("error", "status"),
    [
        ("something went wrong", 500),
        ("only function tools are supported", 400),
        ("Unsupported param: tool_choice", 500),
    ],
    ids=["a passing 500", "a refused tool", "a refused field"],
)
def test_the_failure_of_one_request_is_no_lesson(upstream, api, streamed, error, status):
    stack = EveryApi(PING)

    def script(peer, seen):
        if is_generation(seen) and "tools" in seen.json():
            failing = "user" in seen.json()
            return (
                peer.reply(wire.error(error), status) if failing else protocols.answer(peer, seen, "", NATIVE)
            )
        return stack(peer, seen)

    with auto(upstream, script) as proxy:
        post(proxy, api, streamed, user="odd")
        assert got(post(proxy, api, streamed), api)[1] == DELIVERED
    assert attempts()[-1] == ("native", 1, "valid_call", 0)


def gating_chat(peer, seen):
    stack = Stack("ollama", "gate", model=obeying)
    return protocols.answer(peer, seen, "", NATIVE) if seen.target == "/v1/messages" else stack(peer, seen)


def test_a_lesson_holds_for_one_api(upstream):
    with auto(upstream, gating_chat) as proxy:
        for api in ("chat", "chat", "messages"):
            assert got(post(proxy, api, False), api)[1] == DELIVERED
    assert [via for via, *_ in attempts()] == ["native", "text", "text", "native"]


def test_a_lesson_is_tested_again_on_ollama_too(upstream, monkeypatch):
    monkeypatch.setattr(state, "REMEMBERED_S", 0)
    with auto(upstream, gating_chat) as proxy:
        assert calls_in(ask(proxy)) == calls_in(ask(proxy)) == DELIVERED
    assert [via for via, *_ in attempts()] == ["native", "text"] * 2


class SmallContext(EveryApi):
    """It refuses tools, and cuts a prompt that is too long unless it is told not to."""

    def __call__(self, peer, seen):
        body = seen.json() if seen.body else {}
        self.context = 512
        if body.get("truncate") is False:
            return (
                peer.reply({"error": TOO_LONG}, 400) if len(seen.body) > 3000 else peer.reply({"done": True})
            )
        if seen.target in protocols.PATHS.values() and body.get("tools"):
            return peer.reply(wire.error("registry.ollama.ai/library/m:latest does not support tools"), 400)
        return super().__call__(peer, seen)


@every_way
def test_a_prompt_that_does_not_fit_is_not_cut_for_a_channels_sake(upstream, api, streamed):
    with auto(upstream, SmallContext(PING), max_context=0) as proxy:
        too_long = with_result(api, "word " * 1000)
        answers = [post(proxy, api, streamed, body=body) for body in (too_long, None, too_long)]
    assert got(answers.pop(1), api)[1] == DELIVERED
    assert [(answer.status_code, TOO_LONG in answer.text) for answer in answers] == [(400, True)] * 2
    assert any("OLLAMA_CONTEXT_LENGTH" in finding["fix"] for finding in report("t.db")["findings"])


def test_a_prompt_of_which_nothing_is_left_names_the_context(upstream):
    error = {"message": "Failed to create new sequence: no input provided", "type": "api_error"}
    failure = {"error": error | {"param": None, "code": None}}
    with auto(upstream, lambda peer, _: peer.reply(failure, 500)) as proxy:
        ask(proxy, "/channel/constrained")
    assert "OLLAMA_CONTEXT_LENGTH" in report("t.db")["findings"][0]["fix"]


class NewOllama(EveryApi):
    """Its template writes values as bare text, and its /api/chat is shut, so that `auto` starts on `raw`."""

    XML = "<tool_call>\n<function={}>\n<parameter={}>\n{}\n</parameter>\n</function>\n</tool_call>"

    def __init__(self, said, control_tokens=(), *, is_shut=True):
        super().__init__(said, NATIVE)
        self.version, self.control_tokens = "0.33.0", control_tokens
        self.is_shut = is_shut

    def render(self, body):
        return super().render(body) + self.XML.format("note", "text", "Hi")

    def __call__(self, peer, seen):
        if seen.target == protocols.PATHS["ollama"] and self.is_shut:
            return peer.reply(b"no such page", 404)
        if is_generation(seen):
            return protocols.answer(peer, seen, "", NATIVE)
        if seen.target != "/api/generate":
            return super().__call__(peer, seen)
        if len(seen.body) > 3000 and seen.json().get("truncate") is False:
            return peer.reply({"error": TOO_LONG}, 400)
        written = [
            piece
            for word in self.said.split("|")
            for piece in ([word] if word in self.control_tokens else tokens(word))
        ]
        events = [
            {"response": piece, "done": False, "logprobs": [{"token": piece}]}
            for piece in written
            if piece not in self.control_tokens
        ]
        events.append({"done": True, "done_reason": "stop", "eval_count": len(written) + 1})
        return peer.stream([json.dumps(one).encode() + b"\n" for one in events])


MINISTRAL = '[TOOL_CALLS]|ping|[ARGS]|{"host": "db1"}', ("[TOOL_CALLS]", "[ARGS]")
starting_on_raw = pytest.mark.parametrize("api", ["responses", "messages"])
whole_and_streamed = pytest.mark.parametrize("streamed", [False, True])


@starting_on_raw
@whole_and_streamed
def test_a_completion_that_lost_its_markers_is_not_delivered_or_tried_again(upstream, api, streamed):
    with auto(upstream, NewOllama(*MINISTRAL)) as proxy:
        assert [got(post(proxy, api, streamed), api) for _ in range(2)] == [("", DELIVERED)] * 2
    assert [via for via, *_ in attempts()] == ["raw", "native", "native"]


@every_way
def test_raw_itself_says_that_markers_were_lost(upstream, api, streamed):
    with auto(upstream, NewOllama(*MINISTRAL, is_shut=False)) as proxy:
        assert "left out some of the model's tokens" in post(proxy, api, streamed, "raw").text
    assert "not `raw`" in report("t.db")["findings"][0]["fix"]


@every_way
def test_raw_gives_an_error_for_a_prompt_that_does_not_fit(upstream, api, streamed):
    with auto(upstream, NewOllama(PING, is_shut=False)) as proxy:
        answer = post(proxy, api, streamed, "raw", with_result(api, "word " * 1000))
    assert (answer.status_code, TOO_LONG in answer.text) == (400, True)


@starting_on_raw
@whole_and_streamed
@pytest.mark.parametrize(
    ("said", "result"),
    [
        (PING.replace("db1", "db2"), "word " * 1000),
        (PING[:-15], "up"),
        (f"The file says:\n{PING}", "up"),
        (f"{PING}\nShall I go on?", "up"),
    ],
    ids=["too long", "broken", "in doubt", "in doubt before prose"],
)
def test_what_fails_on_raw_goes_as_the_harness_sent_it(upstream, api, streamed, said, result):
    with auto(upstream, NewOllama(said)) as proxy:
        text, calls = got(post(proxy, api, streamed, body=with_result(api, result)), api)
    assert (calls, PING in text) == (DELIVERED, False)
    assert [via for via, *_ in attempts()] == ["raw", "native"]


def test_a_streamed_call_whose_markers_are_control_tokens_is_had_from_raw(upstream):
    said = '[TOOL_CALLS]ping[ARGS]{"host": "db1"}'
    without_markers = wire.assistant('ping{"host": "db1"}')
    script = with_chat(
        Stack("llama.cpp", model=lambda _: said), lambda peer, seen: peer.say(seen, without_markers)
    )
    with auto(upstream, script) as proxy:
        assert [calls_in(ask(proxy, stream=True)) for _ in range(2)] == [DELIVERED] * 2
    assert [via for via, *_ in attempts()] == ["native", "raw", "raw"]


@pytest.mark.parametrize(("api", "options"), [("messages", {"top_k": 5}), ("responses", {"temperature": 1})])
def test_raw_samples_as_the_harnesss_own_api_would(upstream, api, options):
    with auto(upstream, NewOllama(PING)) as proxy:
        post(proxy, api, False, "raw", top_k=5)
    assert [seen.json()["options"] for seen in upstream.requests if seen.target == "/api/generate"] == [
        options
    ]


def test_a_long_hold_on_messages_has_more_than_pings_and_the_sdk_reads_it(upstream, monkeypatch):
    monkeypatch.setattr(keep_alive, "_EVERY_S", 0.02)
    stack, events = EveryApi(), protocols.reply("messages", [], NATIVE, streamed=True)

    def paced():
        yield from events[:-2]
        time.sleep(3)
        yield from events[-2:]

    script = lambda peer, seen: peer.stream(paced()) if is_generation(seen) else stack(peer, seen)  # noqa: E731
    with (
        auto(upstream, script) as proxy,
        anthropic.Anthropic(base_url=proxy.url, api_key="none") as client,
        client.messages.stream(**protocols.request("messages"), max_tokens=50) as stream,
    ):
        content = stream.get_final_message().content
    assert [(block.type, getattr(block, "text", None)) for block in content] == [
        ("text", ""),
        ("tool_use", None),
    ]
