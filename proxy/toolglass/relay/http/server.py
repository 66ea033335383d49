"""Runs an ASGI app on a socket, with uvicorn set to add nothing of its own."""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn

from toolglass.errors import Option, ToolglassError
from toolglass.relay.http.connection import HttpProtocol

_BACKLOG = 4096
_KEEP_ALIVE_S = 600  # a harness's pool should be the side that closes an idle connection
# Probes find a client that vanished without a word, in about three minutes.
_TCP_OPTIONS = (
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPIDLE", getattr(socket, "TCP_KEEPALIVE", 0)), 60),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 15),
)
_EXPECTED = ("Unsupported upgrade request", "No supported WebSocket")  # an offer that is passed over

log = logging.getLogger(__name__)
logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_EXPECTED))


def listen(host: str, port: int, option: str = "port") -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ToolglassError(
                f"port {port} is already in use; choose another with ", Option(option)
            ) from error
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ToolglassError(f"cannot listen on {host}:{port}: {cause}") from error


def url_of(listener: socket.socket) -> str:
    """An address at which this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """Accepts connections itself. uvloop takes one for each turn of the loop, so on a busy relay the last
    of a thousand new streams waited over ten seconds.
    """

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        super().__init__(config)
        self._listener = listener
        self._adopting: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._listener.setblocking(False)
        self._listen()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        await asyncio.gather(*self._adopting)
        await super().shutdown()

    def _listen(self) -> None:
        if not self.should_exit:
            asyncio.get_running_loop().add_reader(self._listener, self._accept_waiting)

    def _accept_waiting(self) -> None:
        for _ in range(_BACKLOG):
            try:
                task = asyncio.create_task(self._adopt(self._listener.accept()[0]))
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # out of descriptors: the rest wait in the backlog
                log.warning("cannot accept a connection: %s", error.strerror)
                asyncio.get_running_loop().remove_reader(self._listener)
                asyncio.get_running_loop().call_later(1, self._listen)
                return
            self._adopting.add(task)
            task.add_done_callback(self._adopting.discard)

    async def _adopt(self, accepted: socket.socket) -> None:
        try:
            if accepted.family != socket.AF_UNIX:
                for option in _TCP_OPTIONS:
                    accepted.setsockopt(*option)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: HttpProtocol(self.config, self.server_state, {}), accepted
            )
        except OSError:  # the client has gone already
            accepted.close()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Takes no signals. Signals belong to the command, which has more than one server to stop."""
        yield

    @property
    def in_flight(self) -> int:
        return len(self.server_state.tasks)

    def cut_off(self) -> None:
        """Give up on the exchanges in flight."""
        for task in self.server_state.tasks:
            task.cancel()


@asynccontextmanager
async def serving(app: Any, listener: socket.socket) -> AsyncIterator[Server]:
    """Serves an app on a socket. On leaving, stops accepting and waits for the exchanges in flight."""
    config = uvicorn.Config(
        app,
        http=HttpProtocol,
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
    )
    server = Server(config, listener)
    running = asyncio.create_task(server.serve())
    while not server.started and not running.done():  # noqa: ASYNC110 (uvicorn has no event for it)
        await asyncio.sleep(0.001)
    try:
        yield server
    finally:
        server.should_exit = True
        await running
