"""A connection to an MCP server, over stdio or HTTP. One that hangs or dies is started again."""

import asyncio
import logging
import os
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

from toolglass.errors import Option, ToolglassError
from toolglass.experiments.client.session import KEY_VARIABLES
from toolglass.relay.access import is_loopback
from toolglass.util.extras import needing_extra
from toolglass.util.text import one_line
from toolglass_adapters.formats.tools import read_tools
from toolglass_adapters.wire.jsonio import JsonObject

with needing_extra("mcp", "An MCP server", "the MCP SDK"):
    import httpx2
    from mcp import Client, ConnectionClosedError, MCPError, StdioServerParameters, stdio_client
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

TOKEN_VARIABLE = "TOOLGLASS_MCP_TOKEN"
_START_S = 120  # `npx` and `uvx` may have to download it
_MOST_PAGES = 1000
_LARGEST_EVENT = 256 * 2**20
_LAST_WORDS = 300  # bytes of its standard error

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs a traceback for what is raised here too


class Listing(NamedTuple):
    tools: list[JsonObject]
    """As functions of Chat Completions."""
    read_only: frozenset[str]


class CallFailedError(Exception):
    """The server hung or died. The call may or may not have taken effect."""


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(getattr(error, "strerror", None) or str(error) or type(error).__name__, 200)


def _command(text: str) -> StdioServerParameters:
    """It gets this environment, as from a shell, but for the keys and settings that are Toolglass's."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ToolglassError(Option("mcp"), f" is not a command that can be read: {error}") from None
    if not words:
        raise ToolglassError(Option("mcp"), " needs a command or a URL")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TOOLGLASS_") and name not in KEY_VARIABLES
    }
    program, *arguments = map(os.path.expanduser, words)
    return StdioServerParameters(command=program, args=arguments, env=inherited)


class McpServer:
    def __init__(self, place: str) -> None:
        self._url = urlsplit(place) if place.startswith(("http://", "https://")) else None
        self._place, self._command = place, None if self._url else _command(place)
        # A command's arguments, and a URL's user and query, may hold a key.
        where = self._command.command if self._command else urlsplit(place).netloc.rpartition("@")[2]
        self.title = f"the MCP server {where}"
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._leave, self._turn = asyncio.Event(), asyncio.Lock()
        self._last_words = ""

    async def _transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        if self._command:
            return stdio_client(self._command, log)  # type: ignore[arg-type]
        assert self._url
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        headers = {"authorization": f"Bearer {token}"} if token else {}
        if self._url.path.rstrip("/").endswith("/sse"):
            return sse_client(self._place, headers, max_sse_event_size=_LARGEST_EVENT)
        http = httpx2.AsyncClient(
            headers=headers, timeout=None, trust_env=not is_loopback(self._url.hostname or "")
        )
        await stack.enter_async_context(http)
        return streamable_http_client(self._place, http_client=http, max_sse_event_size=_LARGEST_EVENT)

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """The SDK's connection must be opened and closed by one task, which a failure of it cancels."""
        with tempfile.TemporaryFile("w+") as log:
            try:
                async with AsyncExitStack() as stack:
                    client = Client(
                        await self._transport(stack, log), validate_tool_results=False, cache=None
                    )
                    ready.set_result(await stack.enter_async_context(client))
                    await self._leave.wait()
            except Exception as error:
                if not ready.done():
                    ready.set_exception(error)
            finally:
                self._client, size = None, os.fstat(log.fileno()).st_size
                end = os.pread(log.fileno(), _LAST_WORDS, max(0, size - _LAST_WORDS))
                self._last_words = one_line(end.decode(errors="replace"), _LAST_WORDS)

    @property
    def last_words(self) -> str:
        """A sentence with the end of what it wrote to standard error before it was closed."""
        return f" Its last words: {self._last_words}" if self._last_words else ""

    async def close(self) -> None:
        if self._holder:
            self._leave.set()
            if self._client is None:
                self._holder.cancel()
            await asyncio.wait([self._holder])
            self._holder = None

    async def _connected(self) -> Client:
        if self._client is None:
            await self.close()
            self._leave.clear()
            ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(ready))
            try:
                self._client = await asyncio.wait_for(ready, _START_S)
            except Exception as error:
                await self.close()
                why = (
                    f"it did not answer in {_START_S} s" if isinstance(error, TimeoutError) else _cause(error)
                )
                hint = f" If it wants a bearer token, set {TOKEN_VARIABLE}." if self._url else ""
                raise ToolglassError(
                    f"cannot connect to {self.title}: {why}.{self.last_words}{hint}"
                ) from None
        return self._client

    async def listing(self) -> Listing:
        client, listed, cursor = await self._connected(), [], None
        try:
            async with asyncio.timeout(_START_S):
                for _ in range(_MOST_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    listed += page.tools
                    if not (cursor := page.next_cursor):
                        break
            tools = list(read_tools({"tools": [one.model_dump(by_alias=True) for one in listed]}))
        except Exception as error:
            raise ToolglassError(f"{self.title} did not list its tools: {_cause(error)}") from None
        if not tools:
            raise ToolglassError(f"{self.title} has no tools")
        may_write = {one.name for one in listed if not (one.annotations and one.annotations.read_only_hint)}
        return Listing(tools, frozenset(one.name for one in listed) - may_write)

    async def has_stopped(self, timeout_s: float) -> bool:
        """Whether its process ended since the last call. The SDK shows that only by a request that fails."""
        async with self._turn:
            if self._client is None or self._command is None:
                return False
            try:
                await asyncio.wait_for(self._client.list_tools(), timeout_s)
            except ConnectionClosedError:
                await self.close()
                return True
            except (TimeoutError, MCPError):
                pass  # the call will meet it too, and say so
            return False

    async def call(self, name: str, arguments: JsonObject, timeout_s: float) -> JsonObject:
        """The result, as MCP writes it. Calls take turns, so a restart costs only the one that failed."""
        async with self._turn:
            client = await self._connected()
            try:
                async with asyncio.timeout(timeout_s):
                    return (await client.call_tool(name, arguments)).model_dump(by_alias=True, mode="json")
            except TimeoutError:
                problem = f"{name} did not answer within {timeout_s:g} s"
            except ConnectionClosedError:
                problem = f"the MCP server stopped during a call of {name}"
            except MCPError as error:  # some servers refuse a call so
                return {"content": [{"type": "text", "text": str(error)}], "isError": True}
            except Exception as error:
                problem = f"the result of {name} could not be read ({type(error).__name__})"
            await self.close()
            raise CallFailedError(problem)


@asynccontextmanager
async def mcp_server(place: str) -> AsyncIterator[McpServer]:
    """It connects when it is first used."""
    server = McpServer(place.strip())
    try:
        yield server
    finally:
        await server.close()
