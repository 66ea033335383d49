"""The admin port's gateway: access, health checks and metrics.

It is light enough to share the relay's process, and passes all else to the dashboard.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from toolglass.config.settings import Settings
from toolglass.relay.access import Hosts, is_cross_site
from toolglass.relay.http.downstream import AsgiMessage, AsgiReceive, AsgiSend
from toolglass.web.login import LOGIN, LOGOUT, STYLE_SOURCE, Login, Wanted, login_page
from toolglass_adapters.wire.jsonio import JsonObject, dumps

App: TypeAlias = Callable[[AsgiMessage, AsgiReceive, AsgiSend], Awaitable[None]]

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self' %s; img-src 'self'; connect-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
) % STYLE_SOURCE
_HTML = b"text/html; charset=utf-8"
_CHALLENGE = (b"www-authenticate", b"Bearer")
_LONGEST_FORM = 2**16
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


async def reply(send: AsgiSend, status: int, body: bytes, kind: bytes, *headers: tuple[bytes, bytes]) -> None:
    described = [(b"content-type", kind), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": described})
    await send({"type": "http.response.body", "body": body})


async def reply_json(send: AsgiSend, status: int, body: JsonObject, *headers: tuple[bytes, bytes]) -> None:
    await reply(send, status, dumps(body), b"application/json", *headers)


async def read_body(receive: AsgiReceive, limit: int) -> bytes | None:
    """A request's body, or None if it is longer than the limit."""
    body, more = bytearray(), True
    while more and len(body) <= limit:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
    return None if len(body) > limit else bytes(body)


async def _redirect(send: AsgiSend, status: int, path: str, *headers: tuple[bytes, bytes]) -> None:
    await reply(send, status, b"", _HTML, (b"location", path.encode()), *headers)


async def _turn_away(scope: AsgiMessage, send: AsgiSend) -> None:
    if scope["path"].startswith("/api/") or scope["path"] in ("/metrics", "/openapi.json"):
        await reply_json(send, 401, {"detail": "send the admin token as `Authorization: Bearer`"}, _CHALLENGE)
        return
    path = (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").removesuffix("?")
    await reply(send, 401, login_page(Wanted(path, scope["method"] == "POST")), _HTML, _CHALLENGE)


class Gateway:
    def __init__(
        self,
        settings: Settings,
        dashboard: App,
        health: Callable[[], dict[str, str]],
        metrics: Callable[[], tuple[bytes, bytes]] | None = None,
    ) -> None:
        """Stands in front of the dashboard.

        `health` gives the state of each part, and `metrics` their text with its content type.
        """
        self._dashboard, self._health, self._metrics = dashboard, health, metrics
        self._hosts, self._login = (
            Hosts(settings),
            Login(settings.admin_token) if settings.admin_token else None,
        )

    async def _report_health(self, path: str, send: AsgiSend) -> None:
        states = self._health()
        if path == "/livez":  # traffic flows even while the recorder does not
            states.pop("recorder", None)
        await reply_json(send, 200 if set(states.values()) == {"ready"} else 503, states)

    async def _log_in_or_out(self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend) -> None:
        login, is_post = self._login, scope["method"] == "POST"
        if login and is_post and scope["path"] == LOGOUT:
            await _redirect(send, 303, LOGIN, (b"set-cookie", login.log_out(scope["headers"])))
        elif login and is_post:
            wanted, cookie = login.attempt(await read_body(receive, _LONGEST_FORM) or b"", scope["headers"])
            if cookie:  # after a 307, the browser posts again
                await _redirect(send, 307 if wanted.is_post else 303, wanted.path, (b"set-cookie", cookie))
            else:
                await reply(send, 401, login_page(wanted, refused=True), _HTML, _CHALLENGE)
        elif login and not login.admits(scope["headers"]):
            await reply(send, 200, login_page(Wanted("/")), _HTML)
        else:
            await _redirect(send, 303, "/")

    async def _route(self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend) -> None:
        path, headers = scope["path"], scope["headers"]
        if why := self._hosts.refusal(headers):
            await reply_json(send, 403, {"detail": why})
        elif path in ("/livez", "/healthz"):
            await self._report_health(path, send)
        elif scope["method"] not in ("GET", "HEAD") and is_cross_site(headers):
            await reply_json(send, 403, {"detail": "another site's page may not write here"})
        elif path == "/favicon.ico":  # which browsers ask for at the login form
            await reply(send, 200, b"", b"image/x-icon")
        elif path in (LOGIN, LOGOUT):
            await self._log_in_or_out(scope, receive, send)
        elif self._login and not self._login.admits(headers):
            await _turn_away(scope, send)
        elif path == "/metrics" and self._metrics:
            await reply(send, 200, *self._metrics())
        else:
            await self._dashboard(scope, receive, send)

    async def __call__(self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend) -> None:
        async def with_headers(message: AsgiMessage) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", []), *_HEADERS]}
            await send(message)

        await self._route(scope, receive, with_headers)
