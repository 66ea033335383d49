"""Replays, for replies that did not show their tokens."""

import asyncio
import threading

import httpx
import pytest

import toolglass
from tests.support import wire
from tests.support.running import eventually
from tests.support.stack import tagged
from tests.support.witnessed import CALL, SAID, ask, generations, llamacpp, ollama, stored, with_tokens
from toolglass.upstream.replay_queue import ReplayQueue, WaitingReplay


def replaying(message, said):
    """A llama.cpp whose streams show no tokens, and whose whole replies are as given."""
    return llamacpp(
        lambda peer, seen: (
            peer.stream(wire.stream(CALL))
            if seen.json()["stream"]
            else peer.reply(with_tokens(message, said))
        )
    )


def pending(proxy):
    return httpx.get(proxy.admin_url + "/api/status", timeout=30, trust_env=False).json()["pending"]


def test_a_stream_is_replayed_with_its_seed_and_its_verdict_revised(upstream, serve, db):
    upstream.script = replaying(CALL, tagged("ping", host="db1 "))
    proxy = serve(db=db)
    reply = ask(proxy, stream=True, temperature=0.8)
    assert reply.content == b"".join(wire.stream(CALL))
    row = stored(proxy, reply).row
    assert (row["blame"], row["said_from"]) == ("stack", "replay")
    assert 'ping.host was written as "db1 ", and arrived as "db1"' in row["reason"]
    first, again = generations(upstream)
    assert (first["seed"], first["temperature"]) == (again["seed"], again["temperature"])
    assert [(finding.code, finding.total) for finding in proxy.report().findings] == [("call_altered", 1)]


@pytest.mark.parametrize("own", [{"seed": 7}, {"temperature": 0}])
def test_a_request_that_fixes_its_sample_gets_no_seed(upstream, serve, own):
    upstream.script = replaying(CALL, SAID)
    ask(serve(), stream=True, **own)
    assert generations(upstream)[0] == wire.request(stream=True, **own)


def test_a_replay_that_differs_is_not_counted(upstream, serve):
    other = wire.assistant(None, wire.call(arguments='{"host": "db2"}'))
    upstream.script = replaying(other, tagged("ping", host="db2"))
    proxy = serve()
    detail = stored(proxy, ask(proxy, stream=True))
    assert (detail.row["blame"], detail.row["said"], detail.row["basis"]) == (None, None, "wire")
    assert "another sample" in str(detail.as_json())


def test_a_replay_is_pending_gives_way_to_a_live_request_and_has_a_deadline(upstream, serve):
    began, broken_off = threading.Event(), threading.Event()

    def chat(peer, seen):
        if seen.json()["stream"]:
            return peer.stream(wire.stream(CALL))
        began.set()
        return peer.wait_for_hang_up() and broken_off.set()

    upstream.script = llamacpp(chat)
    proxy = serve(toolglass.serve, replay_timeout=3)
    assert pending(proxy) == 0
    reply = ask(proxy, stream=True)
    assert began.wait(20)
    assert pending(proxy) == 1
    assert ask(proxy, "/witness/off", stream=True).status_code == 200
    assert broken_off.wait(20)
    eventually(lambda: pending(proxy) == 0)
    assert "took longer" in str(stored(proxy, reply).as_json())


def test_one_that_is_dropped_is_recorded_as_not_checked(upstream, serve):
    upstream.script = replaying(CALL, SAID)
    proxy = serve(max_replays=0)
    assert "call_altered" in stored(proxy, ask(proxy, stream=True)).row["unchecked"]
    assert len(generations(upstream)) == 1
    assert "could not check 1 exchange" in " ".join(proxy.report().notes())


def test_a_stack_that_falls_silent_after_its_parser_fails_is_named(upstream, serve):
    def script(peer, seen):
        if seen.target == "/api/generate":
            return peer.wait_for_hang_up()
        if b"_debug_render_only" in seen.body:
            return peer.reply({"_debug_info": {"rendered_template": seen.body.decode()}})
        return ollama(lambda *_: peer.reply(wire.error("error parsing tool call: raw='…'"), 500))(peer, seen)

    upstream.script = script
    proxy = serve(replay_timeout=0.2)
    assert ask(proxy).status_code == 500
    assert "slot_lost" in [finding.code for finding in proxy.report().findings]


async def test_failures_go_first_and_prose_is_dropped_first():
    ran, queue = [], ReplayQueue(3, 0, lambda: False, lambda: None)

    def waiting(name, urgency):
        async def run():
            ran.append(name)

        return WaitingReplay(urgency, 1, run)

    queue.request_began()
    for name, urgency in [("old prose", 2), ("failure", 0), ("new prose", 2), ("call", 1)]:
        queue.add(waiting(name, urgency))
    await asyncio.sleep(0.2)
    assert (ran, queue.pending) == ([], 3)
    queue.request_ended()
    await asyncio.to_thread(eventually, lambda: not queue.pending)
    assert ran == ["failure", "new prose", "call"]


def turns(proxy, count):
    """A conversation whose turns follow each other at once."""
    messages = [wire.user("Is db1 up?")]
    for _ in range(count):
        ask(proxy, stream=True, messages=messages)
        messages = [*messages, CALL, wire.result()]


def replayed_lengths(upstream):
    return [len(body["messages"]) for body in generations(upstream) if not body["stream"]]


def test_only_the_latest_sound_turn_of_a_conversation_is_replayed(upstream, serve):
    upstream.script = replaying(CALL, SAID)
    proxy = serve(toolglass.serve)
    turns(proxy, 4)
    eventually(lambda: replayed_lengths(upstream) and pending(proxy) == 0)
    assert replayed_lengths(upstream)[-1] == 7
    assert len(replayed_lengths(upstream)) < 4


def test_the_cache_ends_on_the_newest_turn_after_an_older_one_is_replayed(upstream, serve):
    upstream.script = replaying(CALL, SAID)
    proxy = serve(toolglass.serve)
    ask(proxy, stream=True)
    ask(proxy, stream=False, messages=[wire.user("And db2?")])
    eventually(lambda: len(generations(upstream)) > 2 and pending(proxy) == 0)
    assert generations(upstream)[-1]["messages"] == [wire.user("And db2?")]


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/embeddings", "/infill"])
def test_a_live_request_of_any_kind_breaks_a_replay_off(upstream, serve, path):
    began, broken_off = threading.Event(), threading.Event()

    def chat(peer, seen):
        if seen.json()["stream"]:
            return peer.stream(wire.stream(CALL))
        began.set()
        return peer.wait_for_hang_up() and broken_off.set()

    upstream.script = llamacpp(chat)
    proxy = serve(replay_timeout=60)
    ask(proxy, stream=True)
    assert began.wait(20)
    upstream.script = replaying(CALL, SAID)
    httpx.post(proxy.url + path, json={"prompt": "Hi"}, trust_env=False)
    assert broken_off.wait(10)
