"""The admin token, as a bearer token or traded for a cookie."""

import hmac
import secrets
import time
from base64 import b64encode
from hashlib import sha256
from html import escape
from typing import NamedTuple
from urllib.parse import parse_qs, quote

from toolglass.relay.access import headers_with_a_key
from toolglass.relay.headers import RawHeaders

_SET_COOKIE = b"%s%s; Max-Age=%d; Path=/; HttpOnly; SameSite=Lax"
LOGIN, LOGOUT = "/login", "/logout"
_SESSION_S = 7 * 86400
_STYLE = (
    ":root{color-scheme:light dark;font:15px system-ui,sans-serif}"
    "form{display:grid;gap:12px;max-width:22em;margin:18vh auto;padding:0 16px}h1,p{margin:0}"
    "input,button{font:inherit;padding:8px}"
)
STYLE_SOURCE = b"'sha256-%s'" % b64encode(sha256(_STYLE.encode()).digest())


def _own_path(path: str) -> str:
    """A path on this site, and never another site's or the form's own."""
    own = "/" + quote(path.lstrip("/"), safe="/?&=%+:,", errors="replace")
    return "/" if own.partition("?")[0] in (LOGIN, LOGOUT) else own


class Wanted(NamedTuple):
    """What to go on to after the login."""

    path: str
    is_post: bool = False


def login_page(wanted: Wanted, *, refused: bool = False) -> bytes:
    """The form. It stands alone, since even the style sheet needs the token."""
    ended = "Your session has ended. Log in, and what you just did is saved." if wanted.is_post else ""
    said = "That is not the token." if refused else ended
    alert = f'<p role="alert">{said}</p>' if said else ""
    again = '<input type="hidden" name="post" value="1">' if wanted.is_post else ""
    return f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Log in · Toolglass</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>{_STYLE}</style>
<form method="post" action="{LOGIN}"><h1>Toolglass</h1>{alert}
<label for="token">Admin token</label><input id="token" name="token" type="password" required autofocus>
<input type="hidden" name="next" value="{escape(_own_path(wanted.path))}">{again}
<button>Log in</button></form>""".encode()


def _cookie_prefix(headers: RawHeaders) -> bytes:
    """Browsers keep cookies by host and not by port, so each port has a name of its own."""
    port = next((value.rpartition(b":")[2] for name, value in headers if name == b"host"), b"")
    return b"toolglass_session%s=" % (b"_" + port if port.isdigit() else b"")


class Login:
    def __init__(self, token: str) -> None:
        self._token, self._ended = token.encode(), set[bytes]()

    def _signed(self, session: bytes) -> bytes:
        """The cookie's value. Signed, so it holds on every replica, and dies with the token."""
        return b"%s.%s" % (session, hmac.digest(self._token, b"session " + session, "sha256").hex().encode())

    def _is_session(self, value: bytes) -> bool:
        until = value.partition(b".")[0]
        current = until.isdigit() and len(until) < 12 and int(until) > time.time()
        is_signed = hmac.compare_digest(value, self._signed(value.rpartition(b".")[0]))
        return current and is_signed and value not in self._ended

    def _sessions(self, headers: RawHeaders) -> list[bytes]:
        cookies = [part.strip() for name, value in headers if name == b"cookie" for part in value.split(b";")]
        prefix = _cookie_prefix(headers)
        return list(
            filter(self._is_session, (one[len(prefix) :] for one in cookies if one.startswith(prefix)))
        )

    def admits(self, headers: RawHeaders) -> bool:
        return bool(headers_with_a_key(headers, [self._token], [b"authorization"]) or self._sessions(headers))

    def log_out(self, headers: RawHeaders) -> bytes:
        """Ends the session, also for a copy of its cookie, and gives the cookie that clears it."""
        self._ended.update(self._sessions(headers))
        return _SET_COOKIE % (_cookie_prefix(headers), b"", 0)

    def attempt(self, form: bytes, headers: RawHeaders) -> tuple[Wanted, bytes | None]:
        """Where to go next, and the cookie if the token was right."""
        given = {key: values[0] for key, values in parse_qs(form.decode(errors="replace")).items()}
        right = hmac.compare_digest(given.get("token", "").strip().encode(), self._token)
        session = self._signed(b"%d.%s" % (time.time() + _SESSION_S, secrets.token_hex(8).encode()))
        wanted = Wanted(_own_path(given.get("next", "")), "post" in given)
        return wanted, _SET_COOKIE % (_cookie_prefix(headers), session, _SESSION_S) if right else None
