"""The relay's own requests to one upstream. None of them is an exchange."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from multidict import CIMultiDict

from toolglass.relay.routing import Route
from toolglass.relay.upstream import UpstreamPool, UpstreamReply
from toolglass_adapters.stacks.identifying import Identity, identify
from toolglass_adapters.stacks.revealing import Question
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, dumps, load_object

T = TypeVar("T")
_LARGEST_ANSWER = 64 * 2**20
_MOST_STEPS = 3
_TURNED_AWAY = (401, 408, 429, 502, 503, 504)


async def whole_body(answer: UpstreamReply) -> bytes:
    """Reads an answer, and closes it."""
    received = bytearray()
    try:
        with suppress(Exception):  # a stream that breaks off is still evidence
            while len(received) < _LARGEST_ANSWER and (chunk := await answer.next_chunk()):
                received += chunk
    finally:
        answer.close()
    return bytes(received)


class StackError(Exception):
    """The stack answered with an error. Its status is 0 if no answer came."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(status)
        self.status, self.body = status, body


class StackClient:
    """Sends with the credentials of the request that is being witnessed."""

    def __init__(self, pool: UpstreamPool, route: Route, credentials: Headers) -> None:
        self.route, self._pool, self._credentials = route, pool, credentials
        self.was_turned_away = False
        """Whether an answer showed only that the key is wrong, or the stack away or busy."""

    async def open(self, path: str, body: JsonObject | None, more: Mapping[str, str] = {}) -> UpstreamReply:
        headers = CIMultiDict([*self._credentials, *more.items()])
        if body is not None:
            headers["content-type"] = "application/json"
        method, content = ("GET", b"") if body is None else ("POST", dumps(body))
        return await self._pool.ask(self.route, method, self.route.target(path, ""), headers, content, None)

    async def send(
        self, path: str, body: JsonObject | None, more: Mapping[str, str] = {}
    ) -> tuple[int, bytes]:
        """The status and body of the answer. The status is 0 if none came."""
        try:
            answer = await self.open(path, body, more)
        except Exception:
            self.was_turned_away = True
            return 0, b""
        self.was_turned_away |= answer.head.code in _TURNED_AWAY
        return answer.head.code, await whole_body(answer)

    async def ask(self, question: Question[T], *, raises: bool = False) -> T | None:
        """None if the stack does not say. With `raises`, an error in its first answer is a StackError."""
        found: T | Question[T] | None = question
        for step in range(_MOST_STEPS):
            if not isinstance(found, Question):
                break
            status, body = await self.send(found.path, found.body)
            if raises and not step and status != 200:
                raise StackError(status, body)
            found = found.read((load_object(body) or {}) if status == 200 else {})
        return None if isinstance(found, Question) else found

    async def identify(self, known: str | None = None) -> Identity | None:
        """Raises ConnectionError if the upstream cannot be reached."""
        inquiry = identify(known)
        try:
            path = next(inquiry)
            while True:
                status, body = await self.send(path, None)
                if status == 0:
                    raise ConnectionError
                path = inquiry.send((load_object(body) or {}) if status == 200 else {})
        except StopIteration as ended:
            found: Identity | None = ended.value
            return found
