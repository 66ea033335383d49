import gzip
import os
import threading

import brotli
import openai
import pytest
import zstandard

from tests.support import wire
from tests.support.running import cli, eventually

FRAMING = ("content-length", "transfer-encoding", "connection", "keep-alive")


def read_until(connection, ending):
    data = b""
    while not data.endswith(ending):
        received = connection.recv(65536)
        assert received, data
        data += received
    return data


def test_every_corpus_exchange_crosses_and_is_stored_byte_for_byte(proxy, upstream):
    ids = {}
    for record_id in wire.RECORDS:
        original = wire.recorded(record_id)
        headers = [pair for pair in original.response_headers if pair[0] not in FRAMING]

        def script(peer, seen, original=original, headers=headers):
            if "content-length" in dict(original.response_headers):
                peer.reply(original.response_body, original.status, headers)
            else:
                peer.stream(wire.pieces(original.response_body, 333), status=original.status, headers=headers)

        upstream.script = script
        response = proxy.client.post("/run/corpus" + original.path, content=original.request_body)
        assert (upstream.requests[-1].target, upstream.requests[-1].body) == (
            original.path,
            original.request_body,
        )
        assert (response.status_code, response.content) == (original.status, original.response_body)
        received = [pair for pair in response.headers.multi_items() if pair[0] not in FRAMING]
        assert received[:-1] == headers
        ids[response.headers["x-toolglass-id"]] = original
    assert len(proxy.rows("run = 'corpus'", len(ids))) == len(wire.RECORDS)
    for exchange_id, original in ids.items():
        shown = cli("show", exchange_id, "--db", proxy.db, "--format", "json").json()
        assert shown["request_raw"].encode() == original.request_body
        assert shown["response_body"].encode() == original.response_body


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"])
def test_any_method_path_and_query_goes_upstream_as_written(proxy, upstream, method):
    target = "/a%2Fb/../c//d%zz;x?q=%7e+%20&q=2&&flag"
    with proxy.connect() as connection:
        connection.sendall(
            f"{method} {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n".encode() + b"\0\xff"
        )
        assert read_until(connection, b"}}").startswith(b"HTTP/1.1 200")
    seen = upstream.requests[0]
    assert (seen.method, seen.target, seen.body) == (method, target, b"\0\xff")


def test_headers_cross_unchanged_but_for_those_of_one_hop(proxy, upstream):
    upstream.script = lambda peer, seen: peer.reply(
        b"ok",
        headers=[("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Connection", "X-Hop"), ("X-Hop", "1")],
    )
    sent = (
        "POST /x HTTP/1.1\r\nHost: localhost\r\nX-Twice: 1\r\nAuthorization: Bearer k\r\nX-Twice: é\r\n"
        "TE: trailers\r\n"
        "Connection: keep-alive, X-Mine\r\nX-Mine: 1\r\nX-Toolglass-Run: r\r\nContent-Length: 1\r\n\r\n!"
    )
    with proxy.connect() as connection:
        for _ in range(2):  # the second would show a kept cookie
            connection.sendall(sent.encode())
            lines = read_until(connection, b"ok").decode().split("\r\n")
    assert upstream.requests[1].headers == [
        ("host", upstream.url.removeprefix("http://")),
        ("x-twice", "1"),
        ("authorization", "Bearer k"),
        ("x-twice", "é"),
        ("content-length", "1"),
    ]
    assert lines[1:4] == ["set-cookie: a=1", "set-cookie: b=2", "content-length: 2"]
    assert [line.partition(":")[0] for line in lines[4:-2]] == ["x-toolglass-id"]


def test_redirects_are_not_followed(proxy, upstream):
    upstream.script = lambda peer, seen: peer.reply(b"", 307, [("Location", "/elsewhere")])
    response = proxy.chat()
    assert (response.status_code, response.headers["location"], len(upstream.requests)) == (
        307,
        "/elsewhere",
        1,
    )


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 304), ("GET", 204)])
def test_replies_without_a_body_leave_the_connection_usable(proxy, upstream, method, status):
    upstream.script = lambda peer, seen: peer.head(status, [("Content-Length", 0 if status == 204 else 99)])
    for _ in range(2):
        response = proxy.client.request(method, "/v1/models")
        assert (response.status_code, response.content) == (status, b"")
    assert proxy.row(response)["outcome"] == "passthrough"


@pytest.mark.parametrize(
    ("coding", "compress"), [("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstandard.compress)]
)
def test_compressed_bodies_pass_as_they_are_and_are_still_classified(proxy, upstream, coding, compress):
    sent = compress(wire.as_bytes(wire.request()))
    reply = compress(wire.as_bytes(wire.completion(wire.assistant(None, wire.call()))))
    upstream.script = lambda peer, seen: peer.reply(reply, headers=[("Content-Encoding", coding)])
    with proxy.client.stream(
        "POST", wire.CHAT, content=sent, headers={"content-encoding": coding}
    ) as response:
        assert b"".join(response.iter_raw()) == reply
    assert upstream.requests[0].body == sent
    assert proxy.row(response)["outcome"] == "valid_call"


def test_each_chunk_is_passed_on_before_the_next_is_sent(proxy, upstream):
    events, arrived = wire.stream(wire.assistant("Hello there")), threading.Semaphore(0)

    def script(peer, seen):
        peer.start_stream()
        for data in [None, *events]:
            if data:
                peer.chunk(data)
            assert arrived.acquire(timeout=10)
        peer.chunk(b"")

    upstream.script, received = script, []
    with proxy.client.stream("POST", wire.CHAT, json=wire.request()) as response:
        arrived.release()  # the head came on its own
        for data in response.iter_raw():
            received.append(data)
            arrived.release()
    assert received == events


def test_a_request_that_is_pipelined_in_mid_stream_waits_its_turn(proxy, upstream):
    go_on = threading.Semaphore(0)

    def script(peer, seen):
        peer.start_stream()
        for number in range(4):
            peer.chunk(b"%b %d;" % (seen.target.encode(), number))
            assert go_on.acquire(timeout=10)
        peer.chunk(b"")

    upstream.script, received = script, b""
    with proxy.connect() as connection:
        connection.sendall(b"GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n")
        for piece in [b"/%b %d;" % (path, number) for path in (b"a", b"b") for number in range(4)]:
            received += read_until(connection, piece + b"\r\n")
            if piece == b"/a 1;":
                connection.sendall(b"GET /b HTTP/1.1\r\nHost: localhost\r\n\r\n")
            go_on.release()
        received += read_until(connection, b"0\r\n\r\n")
    bodies = [reply.partition(b"\r\n\r\n")[2] for reply in received.split(b"HTTP/1.1 200")[1:]]
    assert bodies == [
        b"".join(b"5\r\n/%b %d;\r\n" % (path, number) for number in range(4)) + b"0\r\n\r\n"
        for path in (b"a", b"b")
    ]


def test_a_stream_ends_after_a_burst_of_tiny_chunks_has_paused_the_parser(proxy, upstream):
    burst, arrived = 4097, threading.Event()  # the last of these is the one at which aiohttp pauses

    def script(peer, seen):
        peer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + b"1\r\nx\r\n" * burst)
        assert arrived.wait(10)
        peer.write(b"1\r\na\r\n1\r\nb\r\n0\r\n\r\n")

    upstream.script, received = script, b""
    with proxy.client.stream("GET", "/tiny", timeout=10) as response:
        for data in response.iter_raw():
            received += data
            if len(received) == burst:
                arrived.set()
    assert received == b"x" * burst + b"ab"


def test_a_harness_that_does_not_read_holds_the_upstream_back(proxy, upstream):
    block, progress = os.urandom(2**20), []

    def script(peer, seen):
        peer.start_stream()
        peer.connection.settimeout(1.5)
        try:
            for _ in range(200):
                peer.chunk(block)
            progress.append("all was taken")
        except TimeoutError:
            progress.append("held back")
        peer.hang_up()

    upstream.script = script
    with proxy.connect() as connection:
        connection.sendall(b"GET /big HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert eventually(lambda: progress) == ["held back"]


def test_an_upload_starts_upstream_before_it_has_all_arrived(proxy, upstream):
    started = threading.Event()
    upstream.on_head = lambda seen: started.set()

    def parts():
        yield b"a" * 100_000
        assert started.wait(10)
        yield b"b" * 100_000

    response = proxy.client.post("/api/blobs/x", content=parts())
    assert upstream.requests[0].body == b"a" * 100_000 + b"b" * 100_000
    proxy.row(response)
    stored = cli("show", response.headers["x-toolglass-id"], "--db", proxy.db, "--body", "request")
    assert stored.raw == upstream.requests[0].body


@pytest.mark.parametrize(
    "extra",
    [
        b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n",
        b"Expect: 100-continue\r\n",
    ],
)
def test_an_offer_to_upgrade_or_continue_does_not_lose_the_body(proxy, upstream, extra):
    with proxy.connect() as connection:
        for headers in (b"", extra, extra):
            connection.sendall(
                b"POST /x HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: 5\r\n\r\nhello" % headers
            )
            assert b"HTTP/1.1 200" in read_until(connection, b"}}")
    assert [(seen.body, len(seen.headers)) for seen in upstream.requests] == [(b"hello", 2)] * 3


def test_an_http_1_0_client_gets_no_chunks_and_a_status_that_http_lacks_is_a_500(proxy, upstream):
    upstream.script = lambda peer, seen: peer.stream([b"one", b"two"], status=999)
    with proxy.connect() as connection, connection.makefile("rb") as reply:
        connection.sendall(b"GET /x HTTP/1.0\r\n\r\n")
        assert reply.read().endswith(b"\r\n\r\nonetwo")
    assert proxy.client.get("/x").status_code == 500


def test_connections_are_not_capped(proxy, upstream):
    together = threading.Barrier(150, timeout=20)
    upstream.script = lambda peer, seen: (together.wait(), peer.reply(b"ok"))
    connections = [proxy.connect() for _ in range(150)]
    for connection in connections:
        connection.sendall(b"GET /wait HTTP/1.1\r\nHost: localhost\r\n\r\n")
    for connection in connections:
        with connection:
            assert read_until(connection, b"ok").startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    "body", [b"", b"{", b"\xff\xfe", b"[1]", b"null", b'{"messages": 3, "tools": {"a": 1}}', b"[" * 5000]
)
def test_a_body_of_any_shape_is_relayed_and_recorded(proxy, upstream, body):
    upstream.script = lambda peer, seen: peer.reply(body, 400)
    response = proxy.client.post(wire.CHAT, content=body)
    assert upstream.requests[0].body == response.content == body
    assert proxy.row(response)["outcome"] == "rejected"


@pytest.mark.parametrize("streamed", [False, True])
def test_the_openai_sdk_runs_a_tool_loop_as_one_episode(proxy, upstream, streamed):
    def script(peer, seen):
        turn = len(seen.json()["messages"]) // 2
        peer.say(
            seen,
            wire.assistant(None, wire.call(call_id=f"call_{turn}")) if turn < 2 else wire.assistant("Up."),
        )

    upstream.script, messages = script, [wire.user("Is db1 up?")]
    with openai.OpenAI(base_url=f"{proxy.url}/run/sdk-{streamed}/v1", api_key="k") as client:
        for _ in range(3):
            if streamed:
                with client.chat.completions.stream(
                    model="m", messages=messages, extra_body={"tools": wire.TOOLS}
                ) as events:
                    message = events.get_final_completion().choices[0].message
            else:
                message = (
                    client.chat.completions.create(model="m", messages=messages, tools=wire.TOOLS)
                    .choices[0]
                    .message
                )
            messages += [
                message.to_dict(),
                *(wire.result("up", made.id) for made in message.tool_calls or []),
            ]
    rows = proxy.rows(f"run = 'sdk-{streamed}'", 3)
    assert [(row["turn"], row["outcome"]) for row in rows] == [
        (1, "valid_call"),
        (2, "valid_call"),
        (3, "prose"),
    ]
    assert len({row["episode_id"] for row in rows}) == 1
