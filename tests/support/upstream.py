"""A scripted upstream on a real loopback socket, with full control of the bytes."""

import itertools
import json
import socket
import socketserver
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass

from tests.support import wire


@dataclass
class Seen:
    method: str
    target: str
    headers: list
    body: bytes = b""

    def values(self, name):
        return [value for key, value in self.headers if key == name]

    def json(self):
        return json.loads(self.body)


class Peer(socketserver.StreamRequestHandler):
    """One connection. A script gets this and the request, and writes whatever it likes."""

    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            while line := self.rfile.readline():
                method, target, _ = line.decode().split(" ")
                seen = Seen(method, target, [])
                while (line := self.rfile.readline()).strip():
                    name, _, value = line.decode().partition(":")
                    seen.headers.append((name.lower(), value.strip()))
                self.server.latest_peer = self
                self.server.on_head(seen)
                seen.body = self._body(seen)
                self.server.requests.append(seen)
                self.server.script(self, seen)

    def _body(self, seen):
        if not seen.values("transfer-encoding"):
            return self.rfile.read(int((seen.values("content-length") or [0])[0]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def write(self, data):
        self.connection.sendall(data)

    def head(self, status=200, headers=()):
        lines = [f"HTTP/1.1 {status} Scripted", *(f"{name}: {value}" for name, value in headers)]
        self.write("\r\n".join([*lines, "", ""]).encode())

    def reply(self, body, status=200, headers=(("Content-Type", "application/json"),)):
        body = wire.as_bytes(body)
        self.head(status, [*headers, ("Content-Length", len(body))])
        self.write(body)

    def start_stream(self, status=200, headers=(("Content-Type", "text/event-stream"),)):
        self.head(status, [*headers, ("Transfer-Encoding", "chunked")])

    def chunk(self, data):
        self.write(b"%x\r\n%s\r\n" % (len(data), data))

    def stream(self, events, **options):
        self.start_stream(**options)
        for data in itertools.chain(events, [b""]):
            self.chunk(data)

    def say(self, seen, message):
        """Answer a chat request whole or streamed, as it asks."""
        if seen.json().get("stream"):
            self.stream(wire.stream(message))
        else:
            self.reply(wire.completion(message))

    def hang_up(self, reset=False):
        if reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        raise OSError

    def wait_for_hang_up(self):
        self.connection.settimeout(20)
        try:
            return self.connection.recv(1) == b""
        except ConnectionError:
            return True


class Upstream(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, tls=None, port=0):
        self.allow_reuse_address = True
        super().__init__(("127.0.0.1", port), Peer)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.requests, self.latest_peer = [], None
        self.on_head = lambda seen: None
        self.script = lambda peer, seen: peer.reply(wire.completion(wire.assistant(None, wire.call())))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
