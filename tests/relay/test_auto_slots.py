"""After a parser's error Ollama can be silent for good, or only busy. `auto` must tell which."""

import itertools
import threading

import pytest

from tests.support.auto import DELIVERED, auto, calls_in, obeying
from tests.support.running import report
from tests.support.stack import Stack
from tests.support.witnessed import ask


class LosingASlot(Stack):
    """Its parser's error leaves it silent, until it is unloaded. A request that ends leaves it idle."""

    is_stuck = is_unloaded = False

    def __init__(self, *faults):
        super().__init__("ollama", "parse_error", *faults, model=obeying)
        self.seconds = itertools.count()
        self.idle_since = next(self.seconds)

    def wait(self, peer, _seen):
        peer.wait_for_hang_up()
        self.idle_since = next(self.seconds)

    def __call__(self, peer, seen):
        body = seen.json() if seen.body else {}
        if body.get("keep_alive") == 0:
            self.is_unloaded = "cannot_unload" not in self.faults
            self.is_stuck &= not self.is_unloaded
            return peer.reply({"done": True})
        if seen.target == "/api/ps":
            loaded = {
                "name": "m:latest",
                "context_length": 600,
                "expires_at": f"2026-01-01T00:05:{self.idle_since:02}Z",
            }
            return peer.reply({"models": [] if self.is_unloaded else [loaded]})
        if seen.target == "/api/generate" and self.is_stuck:
            return self.wait(peer, seen)
        self.is_stuck |= bool(body.get("logprobs"))
        return super().__call__(peer, seen)


class Busy(LosingASlot):
    """Another client has the model for eight seconds after the error, so it is never idle."""

    def __init__(self):
        super().__init__("cannot_unload")
        self.other_client = threading.Timer(8, lambda: setattr(self, "is_stuck", False))

    def wait(self, peer, seen):
        self.other_client.join()
        self(peer, seen)


def test_a_stack_that_has_lost_its_slot_is_freed(upstream):
    with auto(upstream, LosingASlot()) as proxy:
        assert calls_in(ask(proxy)) == DELIVERED
    assert {one["code"]: one["repaired"] for one in report("t.db")["findings"]} == {
        "slot_lost": 1,
        "server_parse_failure": 1,
    }


def test_one_that_cannot_be_freed_is_named_at_once_until_it_is_back(upstream):
    stack = LosingASlot("cannot_unload")
    with auto(upstream, stack) as proxy:
        for answer in (ask(proxy), ask(proxy, stream=True)):
            assert (answer.status_code, "Restart it" in answer.text) == (504, True)
        stack.is_stuck = False
        assert calls_in(ask(proxy)) == DELIVERED


@pytest.mark.parametrize("streamed", [False, True])
def test_one_that_is_busy_with_another_client_is_waited_for(upstream, streamed):
    with auto(upstream, stack := Busy()) as proxy:
        stack.other_client.start()
        assert [calls_in(ask(proxy, stream=streamed)) for _ in range(2)] == [DELIVERED] * 2
    assert not any(b"keep_alive" in seen.body for seen in upstream.requests)
    assert "slot_lost" not in [one["code"] for one in report("t.db")["findings"]]
