"""What the relay needs of a connection and ASGI does not offer.

An app finds its `Connection` at `scope["state"]["connection"]`.
"""

import asyncio
import re
import socket
import struct
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_RESET = struct.pack("ii", 1, 0)
_A_METHOD = re.compile(rb"[A-Z]{1,20}(?: |\Z)")
_LONGEST_HELD = 2**16
_NEEDS_H11 = re.compile(rb"\r\n[Uu][Pp][Gg][Rr][Aa][Dd][Ee]:| HTTP/1\.0(?:\r|$)")


class Connection:
    __slots__ = ("_protocol", "on_lost")

    def __init__(self, protocol: HttpToolsProtocol | H11Protocol) -> None:
        self._protocol = protocol
        self.on_lost: Callable[[], None] | None = None

    def keep_listening(self) -> None:
        """Goes on reading from the socket.

        A large body pauses reading, and a paused socket does not show a hang-up.
        """
        self._protocol.flow.resume_reading()

    def takes_a_chunk(self) -> bool:
        """Whether a reply is being sent in chunks, and the client keeps up with it."""
        protocol = self._protocol
        # h11 frames replies itself. After a pipelined request, `cycle` is that one's, which has no reply yet.
        is_chunked = isinstance(protocol, HttpToolsProtocol) and protocol.cycle.chunked_encoding
        return bool(is_chunked) and not (protocol.flow.write_paused or protocol.transport.is_closing())

    def write_chunk(self, data: bytes) -> None:
        """As ASGI's `send`, but with no task. Only while `takes_a_chunk`."""
        self._protocol.transport.write(b"%x\r\n%b\r\n" % (len(data), data))

    def break_off(self) -> None:
        """Close in mid-reply, after what was written. With no closing chunk, the client sees a failure."""
        cycle, transport = self._protocol.cycle, self._protocol.transport
        cycle.disconnected = True
        if (
            cycle.scope["http_version"] == "1.0" and not transport.is_closing()
        ):  # there, closing is a clean end
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            transport.abort()
        transport.close()


class _Attached:
    """Gives a uvicorn protocol its `Connection`."""

    app_state: dict[str, Any]

    def connection_made(self: Any, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)  # type: ignore[misc]
        self.app_state = {"connection": Connection(self)}

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)  # type: ignore[misc]
        if on_lost := self.app_state.pop("connection").on_lost:
            on_lost()


class _H11(_Attached, H11Protocol):
    pass


class HttpProtocol(_Attached, HttpToolsProtocol):
    _held = b""

    def _between_requests(self) -> bool:
        if self.cycle is None:
            return not self.headers
        return self.cycle.response_complete and self.cycle.scope is self.scope

    def _hand_over(self, data: bytes) -> None:
        self.connections.discard(self)
        successor = _H11(self.config, self.server_state, {})
        self.transport.set_protocol(successor)
        successor.connection_made(self.transport)
        successor.data_received(data)

    def data_received(self, data: bytes) -> None:
        # httptools drops the body of a request that offers an upgrade, as Java's client does with h2c, and
        # uvicorn's side of it sends chunks even to HTTP/1.0. Such a connection goes to h11.
        if self._between_requests():
            data, self._held = self._held + data, b""
            head, end, _ = data.partition(b"\r\n\r\n")
            if _NEEDS_H11.search(head):
                self._unset_keepalive_if_required()
                self._hand_over(data)
                return
            if not end and len(data) < _LONGEST_HELD and b"\n\n" not in data and _A_METHOD.match(data):
                self._unset_keepalive_if_required()
                self._held = data  # the offer may be in the rest of the head
                return
        super().data_received(data)
