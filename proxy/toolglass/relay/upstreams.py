"""A relay's upstreams: the connections to them, and what is known of each."""

import asyncio
from collections.abc import AsyncIterator, Collection

from toolglass.channels.incoming import Incoming
from toolglass.config.settings import Settings
from toolglass.relay.http.client import UpstreamPool, UpstreamReply
from toolglass.relay.routing import Route
from toolglass.upstream.session import HttpReply, StackSession
from toolglass.upstream.state import UpstreamState
from toolglass_adapters.wire.headers import Headers


class Upstreams:
    """It must be made in a running loop, and closed."""

    def __init__(self, settings: Settings, routes: Collection[Route]) -> None:
        self.routes, self._pool = {route.name: route for route in routes}, UpstreamPool(settings, routes)
        self.states = {route: UpstreamState() for route in routes}

    async def aclose(self) -> None:
        for looking in [state.looking for state in self.states.values() if state.looking]:
            looking.cancel()
            await asyncio.wait([looking])
        await self._pool.close()

    async def send(
        self, route: Route, request: Incoming, rest: AsyncIterator[bytes] | None = None
    ) -> UpstreamReply:
        """Returns with the head of the reply. `rest` is what follows a body that is not whole."""
        target = route.target(request.path, request.query)
        return await self._pool.ask(route, request.method, target, request.headers, request.body, rest)

    def session(self, route: Route, credentials: Headers) -> StackSession:
        async def send(method: str, path: str, headers: Headers, body: bytes) -> HttpReply:
            return await self._pool.ask(route, method, route.target(path, ""), headers, body)

        return StackSession(self.states[route], send, credentials)

    def own_session(self, name: str, key: str = "") -> StackSession:
        """For questions that no harness's request is behind. `key` is for an upstream that has none set."""
        route = self.routes[name]
        has_key = key and not route.key
        return self.session(route, [("authorization", f"Bearer {key}")] if has_key else route.credentials)
