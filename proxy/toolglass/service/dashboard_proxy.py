"""Runs the dashboard in a process of its own, so that no query or page can hold up the relay.

It is started by the first request, since most relays are never looked at and it costs memory. Like the
recorder, it reads one line of options, and exits when its standard input closes.
"""

import asyncio
import socket
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import aiohttp
from yarl import URL

from toolglass.relay import headers
from toolglass.relay.http.downstream import AsgiMessage, AsgiReceive, AsgiSend
from toolglass.service.supervisor import start_child
from toolglass.web.gateway import read_body, reply_json
from toolglass_adapters.wire.jsonio import JsonObject

_LARGEST_BODY = 64 * 2**20


class DashboardProxy:
    def __init__(self, module: str, options: JsonObject) -> None:
        self._module, self._options, self._starting = module, options, asyncio.Lock()
        self._child: asyncio.subprocess.Process | None = None

    async def __aenter__(self) -> Self:
        self._folder = TemporaryDirectory(prefix="toolglass-")  # its owner's only, and so is the socket
        self._path = Path(self._folder.name) / "dashboard"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(str(self._path), limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()
        if self._child and self._child.returncode is None:
            self._child.kill()
            await self._child.wait()
        self._folder.cleanup()

    async def _running(self) -> None:
        """The socket listens before the child has started, so requests simply wait for it."""
        async with self._starting:
            if self._child is None or self._child.returncode is not None:
                self._path.parent.mkdir(mode=0o700, exist_ok=True)  # old temporary folders get cleaned away
                self._path.unlink(missing_ok=True)
                with socket.create_server(str(self._path), family=socket.AF_UNIX) as listener:
                    options = self._options | {"socket": listener.fileno()}
                    self._child = await start_child(self._module, options, pass_fds=[listener.fileno()])

    async def __call__(self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend) -> None:
        if (body := await read_body(receive, _LARGEST_BODY)) is None:
            await reply_json(send, 413, {"detail": f"the body is larger than {_LARGEST_BODY // 2**20} MB"})
            return
        path, query = (headers.as_text(scope[part]) for part in ("raw_path", "query_string"))
        address = URL.build(scheme="http", host="dashboard", path=path, query_string=query, encoded=True)
        sent = headers.for_upstream(scope["headers"])
        try:
            await self._running()
            response = await self._session.request(
                scope["method"], address, headers=sent, data=body or None, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError):
            await reply_json(
                send, 503, {"detail": "the dashboard's process stopped, and the next request restarts it"}
            )
            return
        async with response:
            answered = headers.for_harness(response.status, response.raw_headers)
            await send({"type": "http.response.start", "status": response.status, "headers": answered})
            async for chunk in response.content.iter_any():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body", "body": b""})
