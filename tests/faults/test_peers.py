"""Upstreams and clients that misbehave, mixed with ones that do not. Nothing may leak."""

import http.client
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.running import Serve, eventually, sql
from tests.support.traffic import REPLIES, SAID, ask, connection_to, stored_outcomes

pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it needs Linux")
READ_TIMEOUT_S = 2
CLIENTS = 16


def begin(peer, streamed):
    if streamed:
        peer.start_stream()
        peer.chunk(wire.stream(SAID)[0])
    else:
        peer.head(200, [("Content-Length", len(REPLIES[False]))])
        peer.write(REPLIES[False][:20])


def drip(peer, streamed):
    peer.start_stream()
    for piece in [*wire.pieces(REPLIES[streamed], 40), b""]:
        peer.chunk(piece)
        time.sleep(0.002)


UPSTREAMS = {
    "resets at once": lambda peer, streamed: peer.hang_up(reset=True),
    "resets part-way": lambda peer, streamed: (begin(peer, streamed), peer.hang_up(reset=True)),
    "closes part-way": lambda peer, streamed: (begin(peer, streamed), peer.hang_up()),
    "chunks badly": lambda peer, streamed: (begin(peer, True), peer.write(b"zz\r\n"), peer.hang_up()),
    "is not HTTP": lambda peer, streamed: (peer.write(b"SSH-2.0\r\n\r\n"), peer.hang_up()),
    "stalls": lambda peer, streamed: (begin(peer, streamed), peer.wait_for_hang_up()),
    "stalls at once": lambda peer, streamed: peer.wait_for_hang_up(),
    "drips": drip,
}
CLIENT_FAULTS = ("client resets", "client leaves half a request")
KINDS = [*UPSTREAMS, *CLIENT_FAULTS]


def kind_of(number, rarity):
    """Each kind comes as a whole and a streamed request. Stalls are slow, and so rarer."""
    lap, place = divmod(number // 2, rarity * len(KINDS))
    kind = KINDS[place] if place < len(KINDS) else "healthy"
    return "healthy" if kind.startswith("stalls") and lap % 10 else kind


def answer(peer, seen):
    peer.server.requests.clear()
    body = seen.json()
    if body["model"] == "client resets":
        peer.wait_for_hang_up()
    elif body["model"] in UPSTREAMS:
        UPSTREAMS[body["model"]](peer, body["stream"])
    else:
        peer.say(seen, SAID)


def play(connection, number, kind):
    """The outcome that the exchange should get, once the client has seen what goes with it."""
    if kind == "client leaves half a request":
        connection.request("POST", f"/run/load/case/{number}{wire.CHAT}", b"{", {"Content-Length": "99"})
    else:
        ask(connection, number, model=kind)
    if kind in CLIENT_FAULTS:
        time.sleep(0.01)
        connection.sock.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", kind == "client resets", 0)
        )
        connection.close()
        return "client_abort"
    with suppress(OSError, http.client.HTTPException):
        reply = connection.getresponse()
        if (body := reply.read()) == REPLIES[bool(number % 2)]:
            assert kind in ("healthy", "drips")
            return "valid_call"
        assert reply.status in (502, 504), body  # a broken reply never passes for a whole one
    connection.close()
    assert kind not in ("healthy", "drips")
    return "transport_error"


def play_all(serve, numbers, rarity):
    def client(own):
        with connection_to(serve) as connection:
            return {number: play(connection, number, kind_of(number, rarity)) for number in own}

    with ThreadPoolExecutor(CLIENTS) as pool:
        parts = pool.map(client, (numbers[start::CLIENTS] for start in range(CLIENTS)))
        return {number: outcome for part in parts for number, outcome in part.items()}


def sockets(pid):
    found = 0
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found += str(path.readlink()).startswith("socket") or ".log" in str(path.readlink())
    return found


def memory_mb(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_a_mix_of_faults_is_recorded_as_it_was_and_leaks_nothing(db, tmp_path, upstream, soak):
    total, rarity = (100_000, 5) if soak else (400, 2)
    upstream.script, config = answer, f"version_lookup = false\nread_timeout = {READ_TIMEOUT_S}\n"
    with Serve(db, tmp_path, "--upstream", upstream.url, "--quiet", config=config) as serve:
        pids = serve.process.pid, serve.recorder_pid
        idle = list(map(sockets, pids))
        expected = play_all(serve, range(total // 2), rarity)
        half_way = list(map(memory_mb, pids))
        expected |= play_all(serve, range(total // 2, total), rarity)
        eventually(lambda: all(sockets(pid) <= most for pid, most in zip(pids, idle, strict=True)))
        grown = [memory_mb(pid) - before for pid, before in zip(pids, half_way, strict=True)]
        print(f"From {total // 2:,} to {total:,} requests, relay and recorder grew by {grown} MB.")
        assert grown[0] < 5
        assert grown[1] < 25  # its page cache is still filling
        assert (serve.recorder_pid, serve.stop()) == (pids[1], 0)
        assert "Traceback" not in serve.output
    stored = stored_outcomes(db)
    assert {number for number, outcome in expected.items() if outcome != "client_abort"} <= stored.keys()
    assert {number: expected[number] for number in stored} == stored  # a reset can discard an unread request
    assert "client_abort" in stored.values()


@pytest.mark.parametrize("number", [0, 1])
def test_an_idle_connection_that_closes_as_it_is_reused(proxy, upstream, number):
    """The request may have been read, so it is not sent again. The harness is told, and may retry."""

    def once_a_connection(peer, seen):
        peer.say(seen, SAID)
        peer.connection.recv(1, socket.MSG_PEEK)
        peer.hang_up()

    upstream.script, statuses = once_a_connection, []
    with connection_to(proxy) as connection:
        while 502 not in statuses[:-1] or statuses[-1] != 200:
            assert len(statuses) < 100
            ask(connection, number, run=f"reused-{number}")
            statuses.append((reply := connection.getresponse()).status)
            reply.read()
    assert len(upstream.requests) == statuses.count(200)
    rows = proxy.rows(f"run = 'reused-{number}'", len(statuses))
    assert {(row["outcome"], row["blame"]) for row in rows} == {
        ("valid_call", None),
        ("transport_error", "undetermined"),
    }


def test_a_client_that_does_not_read_holds_up_only_its_own_stream(sqlite_db, tmp_path, upstream):
    sent = []

    def flood(peer, seen):
        peer.start_stream()
        for _ in range(4000):
            peer.chunk(bytes(2**16))
            sent.append(time.monotonic())

    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        healthy, upstream.script = upstream.script, flood
        with connection_to(serve) as stalled:
            ask(stalled, 1)
            eventually(lambda: sent and time.monotonic() - sent[-1] > 0.5)
            assert len(sent) < 1000  # of 64 KB each: what the sockets' buffers hold
            upstream.script = healthy
            assert serve.chat().status_code == 200
        assert serve.stop() == 0
    assert [row["outcome"] for row in sql(sqlite_db, "SELECT outcome FROM v_exchanges ORDER BY id")] == [
        "client_abort",
        "valid_call",
    ]
