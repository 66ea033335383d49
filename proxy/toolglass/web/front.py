"""The admin port's door: health checks, and the headers of every answer. It is light enough to share the
relay's process, and passes all else to the dashboard.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from toolglass.relay.harness import Message, Receive, Send
from toolglass_adapters.jsonio import JsonObject, dumps

App: TypeAlias = Callable[[Message, Receive, Send], Awaitable[None]]

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


async def reply(send: Send, status: int, body: bytes, kind: bytes, *headers: tuple[bytes, bytes]) -> None:
    described = [(b"content-type", kind), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": described})
    await send({"type": "http.response.body", "body": body})


async def reply_json(send: Send, status: int, body: JsonObject, *headers: tuple[bytes, bytes]) -> None:
    await reply(send, status, dumps(body), b"application/json", *headers)


class Front:
    def __init__(self, dashboard: App, health: Callable[[], dict[str, str]]) -> None:
        """`health` gives the state of each part, `relay` among them if there is one."""
        self._dashboard, self._health = dashboard, health

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", []), *_HEADERS]}
            await send(message)

        if scope["path"] in ("/livez", "/healthz"):
            states = self._health()
            if scope["path"] == "/livez":  # traffic flows even while the recorder does not
                states.pop("recorder", None)
            await reply_json(guarded, 200 if set(states.values()) == {"ready"} else 503, states)
        else:
            await self._dashboard(scope, receive, guarded)
