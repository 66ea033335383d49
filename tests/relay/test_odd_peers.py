"""Peers that keep to HTTP in unusual ways."""

import socket
import time

import pytest

from tests.support import wire
from tests.support.traffic import ask, connection_to

BODY = wire.as_bytes(wire.completion(wire.assistant("Hello.")))


def test_an_early_refusal_of_a_large_body_reaches_the_harness(proxy, upstream):
    def refuse(_seen):
        peer = upstream.latest_peer
        peer.reply(wire.error("too large"), 413)
        peer.hang_up()

    upstream.on_head = refuse
    request = wire.as_bytes(wire.request(wire.user("x" * 6_000_000)))
    assert {proxy.client.post(wire.CHAT, content=request).status_code for _ in range(12)} == {413}


def test_a_connection_that_was_closed_before_the_request_came_costs_no_request(proxy, upstream):
    def answer_and_close(peer, _seen):
        peer.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # the FIN goes with the reply
        peer.reply(BODY)
        peer.hang_up()

    upstream.script, statuses = answer_and_close, set()
    with connection_to(proxy) as connection:
        for number in range(0, 200, 2):
            ask(connection, number, run="closing")
            statuses.add((reply := connection.getresponse()).status)
            reply.read()
    assert (statuses, len(upstream.requests)) == ({200}, 100)


@pytest.mark.parametrize("cut", [2, 30, 60, 75])
def test_an_offer_of_h2c_keeps_its_body_however_its_head_is_cut(proxy, upstream, cut):
    body = wire.as_bytes(wire.request())
    head = f"POST {wire.CHAT} HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    with proxy.connect() as client:
        client.sendall(request[:cut])
        time.sleep(0.05)
        client.sendall(request[cut:])
        assert client.recv(12) == b"HTTP/1.1 200"
    assert upstream.requests[0].body == body


@pytest.mark.parametrize("lengths", [[len(BODY)] * 2, [f"{len(BODY)}, {len(BODY)}"]])
def test_a_repeated_length_is_one_length(proxy, upstream, lengths):
    def script(peer, _seen):
        peer.head(100)
        peer.write(b"HTTP/1.1 200 OK\r\nContent-Le")
        time.sleep(0.02)
        peer.write("\r\nContent-Le".join(f"ngth: {one}" for one in lengths).encode() + b"\r\n\r\n" + BODY)

    upstream.script = script
    reply = proxy.chat()
    assert (reply.content, reply.headers.get_list("content-length")) == (BODY, [str(len(BODY))])


def test_lengths_that_differ_are_named_as_bad_http(proxy, upstream):
    upstream.script = lambda peer, _seen: peer.reply(BODY, headers=[("Content-Length", 1)])
    message = proxy.chat().json()["error"]["message"]
    assert ("not valid HTTP" in message, "https" in message) == (True, False)
