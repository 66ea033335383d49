"""The witness's own requests to one upstream. None of them is an exchange, and none can raise."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from multidict import CIMultiDict

from toolglass.relay.routing import Route
from toolglass.relay.upstream import UpstreamPool
from toolglass_adapters import stacks
from toolglass_adapters.stacks.revealing import Question
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_text, dumps, load_object

T = TypeVar("T")
_LARGEST_ANSWER = 64 * 2**20
_MOST_STEPS = 3


class StackClient:
    """Sends with the credentials of the request that is being witnessed."""

    def __init__(self, pool: UpstreamPool, route: Route, credentials: Headers) -> None:
        self.route, self._pool, self._credentials = route, pool, credentials

    async def send(
        self, path: str, body: JsonObject | None, more: Mapping[str, str] = {}
    ) -> tuple[int, bytes]:
        """The status and body of the answer. The status is 0 if none came."""
        headers, received = CIMultiDict([*self._credentials, *more.items()]), bytearray()
        if body is not None:
            headers["content-type"] = "application/json"
        method, content = ("GET", b"") if body is None else ("POST", dumps(body))
        try:
            answer = await self._pool.ask(
                self.route, method, self.route.target(path, ""), headers, content, None
            )
        except Exception:
            return 0, b""
        try:
            with suppress(Exception):  # a stream that breaks off is still evidence
                while len(received) < _LARGEST_ANSWER and (chunk := await answer.next_chunk()):
                    received += chunk
        finally:
            answer.close()
        return answer.head.code, bytes(received)

    async def ask(self, question: Question[T]) -> T | None:
        found: T | Question[T] | None = question
        for _ in range(_MOST_STEPS):
            if not isinstance(found, Question):
                break
            status, body = await self.send(found.path, found.body)
            found = found.read((load_object(body) or {}) if status == 200 else {})
        return None if isinstance(found, Question) else found

    async def identify(self) -> tuple[str | None, str | None] | None:
        """The stack's name and version, or None if the upstream cannot be reached."""
        for stack in stacks.STACKS:
            for endpoint in stack.version_endpoints:
                status, body = await self.send(endpoint.path, None)
                if status == 0:
                    return None
                if status == 200 and (found := as_text((load_object(body) or {}).get(endpoint.key))):
                    return stack.name, found
        return None, None
