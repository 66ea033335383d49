import queue
import ssl
import threading
import time

import httpx
import openai
import pytest
import trustme

from tests.support import wire
from tests.support.running import Serve, cli, eventually, sql
from tests.support.upstream import Upstream, unused_port

EVENTS = wire.stream(wire.assistant("A long answer"))


def raw_chat(run, body):
    return b"POST /run/%s%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (
        run.encode(),
        wire.CHAT.encode(),
        len(body),
        body,
    )


@pytest.mark.parametrize("size", [10, 300_000])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_harness_that_hangs_up_cancels_the_upstream_request(proxy, upstream, streamed, size):
    run, noticed = f"abort-{streamed}-{size}", queue.Queue()

    def script(peer, seen):
        if streamed:
            peer.start_stream()
            peer.chunk(EVENTS[1])
        noticed.put(peer.wait_for_hang_up())

    upstream.script = script
    with proxy.connect() as connection:
        connection.sendall(raw_chat(run, wire.as_bytes(wire.request(wire.user("x" * size)))))
        eventually(lambda: upstream.requests)
        if streamed:
            connection.recv(1)
    assert noticed.get(timeout=20)
    [row] = proxy.rows(f"run = '{run}'")
    assert (row["outcome"], row["blame"]) == ("client_abort", "harness")


def test_half_a_request_never_reaches_the_stack(proxy, upstream):
    with proxy.connect() as connection:
        connection.sendall(raw_chat("half", wire.as_bytes(wire.request()))[:-20])
        time.sleep(0.1)
    assert proxy.rows("run = 'half'")[0]["outcome"] == "client_abort"
    assert not upstream.requests


def test_hanging_up_after_the_end_marker_is_no_abort(proxy, upstream):
    def script(peer, seen):
        peer.start_stream()
        peer.chunk(b"".join(EVENTS))
        peer.wait_for_hang_up()

    upstream.script = script
    with proxy.client.stream("POST", wire.CHAT, json=wire.request()) as response:
        assert "data: [DONE]" in response.iter_lines()
    assert proxy.row(response)["outcome"] == "prose"


@pytest.mark.parametrize(
    ("framing", "reset"),
    [("chunked", False), ("chunked", True), ("length", False), ("length", True), ("close", True)],
)
def test_a_reply_that_breaks_off_breaks_the_harness_connection(proxy, upstream, framing, reset):
    sent = b"".join(EVENTS[:2])

    def script(peer, seen):
        if framing == "chunked":
            peer.start_stream()
            peer.chunk(sent)
        else:
            peer.head(200, [("Content-Length", 9999)] if framing == "length" else [])
            peer.write(sent)
        time.sleep(0.2 * reset)  # a reset discards what its receiver has not read
        peer.hang_up(reset)

    upstream.script, received = script, []
    with (
        proxy.client.stream("POST", wire.CHAT, json=wire.request()) as response,
        pytest.raises(httpx.TransportError),
    ):
        received.extend(response.iter_raw())
    assert b"".join(received) == sent
    row = proxy.row(response)
    assert (row["outcome"], row["status"], row["content"]) == ("transport_error", 200, "A lon")


def test_all_that_came_before_a_break_reaches_a_slow_harness(proxy, upstream):
    block = b"x" * 2**16

    def script(peer, seen):
        peer.start_stream()
        for _ in range(200):
            peer.chunk(block)
        peer.hang_up()

    def read_slowly(response):
        for data in response.iter_raw():
            sizes.append(len(data))
            time.sleep(0.001)

    upstream.script, sizes = script, []
    with proxy.client.stream("GET", "/big") as response, pytest.raises(httpx.TransportError):
        read_slowly(response)
    assert sum(sizes) == 200 * len(block)


def test_bad_chunking_breaks_the_harness_connection(proxy, upstream):
    def script(peer, seen):
        peer.start_stream()
        peer.chunk(EVENTS[0])
        time.sleep(0.1)
        peer.write(b"not a size\r\n")
        peer.wait_for_hang_up()

    upstream.script = script
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.chat(timeout=5)


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_a_request_is_never_sent_twice(proxy, upstream, method):
    proxy.chat()
    upstream.script = lambda peer, seen: peer.hang_up()
    response = proxy.client.request(method, wire.CHAT)
    assert (response.status_code, len(upstream.requests)) == (502, 2)
    assert "closed the connection" in response.json()["error"]["message"]


def test_an_unreachable_upstream_is_a_502_and_sdk_retries_are_one_turn(sqlite_db, tmp_path):
    address = f"http://127.0.0.1:{unused_port()}"
    with Serve(sqlite_db, tmp_path, "--upstream", address) as serve:
        with (
            openai.OpenAI(base_url=serve.url + "/v1", api_key="k", max_retries=2) as client,
            pytest.raises(
                openai.InternalServerError, match=f"{address}: the connection was refused"
            ) as caught,
        ):
            client.chat.completions.create(**wire.request())
        assert (caught.value.status_code, caught.value.code) == (502, "upstream_unreachable")
        assert serve.stop() == 0
    rows = sql(sqlite_db, "SELECT outcome, turn, attempt, is_turn FROM v_turns ORDER BY started_at")
    assert [tuple(row.values()) for row in rows] == [("transport_error", 1, n, n == 3) for n in (1, 2, 3)]


def test_limits_that_the_user_sets(sqlite_db, tmp_path, upstream):
    config = "version_lookup = false\nread_timeout = 0.5\nmax_body_mb = 0.1\n"
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        large = wire.as_bytes(wire.request(wire.user("x" * 3_000_000)))
        response = serve.chat(large)
        assert (response.status_code, upstream.requests[0].body) == (200, large)
        row = serve.row(response)
        assert (row["outcome"], row["body_state"]) == ("passthrough", "none")
        assert cli("show", row["id"], "--db", sqlite_db, "--body", "request").fails_with("not stored")
        upstream.script = lambda peer, seen: peer.wait_for_hang_up()
        assert serve.chat().status_code == 504
        upstream.script = lambda peer, seen: (peer.head(103), peer.wait_for_hang_up())
        assert serve.chat().status_code == 504
        answered = threading.Event()
        upstream.on_head = lambda seen: answered.wait(60)  # it never reads the body
        status = serve.chat(b"x" * 30_000_000).status_code
        answered.set()
        assert status == 504


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_surplus_reply_reaches_no_other_request(proxy, upstream, pause):
    surplus, sent = b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nsurplus", threading.Event()

    def twice(peer, seen):
        peer.start_stream()
        peer.chunk(b"first")
        time.sleep(0.05)
        peer.write(b"0\r\n\r\n" + (b"" if pause else surplus))
        time.sleep(pause)
        peer.write(surplus if pause else b"")
        sent.set()

    upstream.script = twice
    assert proxy.chat().content == b"first"
    assert sent.wait(30)
    assert proxy.health() == 200
    upstream.script = lambda peer, seen: peer.reply(seen.body)
    assert [proxy.chat(body).content for body in (b"second", b"third")] == [b"second", b"third"]


def test_tls_upstreams_are_verified(sqlite_db, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Upstream(tls=context) as secure:
        config = f"""
            version_lookup = false
            upstreams.trusted = {{ url = "{secure.url}", ca_file = "{tmp_path}/ca.pem" }}
            upstreams.unknown = {{ url = "{secure.url}" }}
        """
        with Serve(sqlite_db, tmp_path, config=config) as serve:
            assert serve.row(serve.chat(prefix="/upstream/trusted"))["outcome"] == "valid_call"
            refused = serve.chat(prefix="/upstream/unknown")
            assert refused.status_code == 502
            assert "certificate is not trusted" in refused.json()["error"]["message"]


def test_a_connection_that_llama_cpp_closes_after_a_stream_is_not_used_again(proxy, upstream):
    def stream_and_close(peer, seen):
        peer.stream(EVENTS, headers=[("Server", "llama.cpp"), ("Keep-Alive", "timeout=5, max=100")])
        peer.wait_for_hang_up()  # or for the next request, which is then lost
        peer.hang_up()

    upstream.script = stream_and_close
    assert [proxy.chat().status_code for _ in range(3)] == [200] * 3
