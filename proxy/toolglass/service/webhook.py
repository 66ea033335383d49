"""Tells a webhook when an incident opens or ends. Neither traffic nor recording waits for it."""

import html
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from toolglass.store.db.database import Database
from toolglass.store.write.notices import OPENED, Notice, claim_notice, release_notice
from toolglass.util.clock import SHORT_ID
from toolglass.util.text import printable
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_TIMEOUT_S = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2, 60

log = logging.getLogger(__name__)


class _NoRedirects(HTTPRedirectHandler):
    """A redirected POST would lose its body, and pass for delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


def payload_of(notice: Notice) -> JsonObject:
    incident = replace(notice.incident, ended_at=None) if notice.stage == OPENED else notice.incident
    text = f"Toolglass: {incident} See `toolglass show {incident.example_id[-SHORT_ID:]}`."
    # Clients choose model names, and chat tools read `<...>` as a link and `@` as a mention.
    inert = html.escape(printable(text), quote=False).replace("@", "@\u200b")
    return {"text": inert, "event": "opened" if notice.stage == OPENED else "ended", **asdict(incident)}


def _post(url: str, payload: JsonObject) -> str | None:
    """What went wrong, in words that do not have the URL."""
    request = Request(url, dumps(payload), {"content-type": "application/json", "user-agent": "toolglass"})
    try:
        build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
    except HTTPError as error:
        return f"it answered HTTP {error.code}"
    except Exception as error:
        return type(getattr(error, "reason", error)).__name__
    return None


class Webhook:
    def __init__(self, url: str) -> None:
        self._url, self._pool, self._pause_s = url, ThreadPoolExecutor(1), 0
        self._sending: tuple[Notice, Future[str | None]] | None = None

    def _finish(self, database: Database, notice: Notice, problem: str | None) -> None:
        if problem and not self._pause_s:
            log.warning("the webhook did not take an incident (%s), and will be tried again", problem)
        self._pause_s = min(_LONGEST_PAUSE_S, 2 * self._pause_s or _FIRST_PAUSE_S) if problem else 0
        release_notice(database, notice, self._pause_s or None)
        self._sending = None

    def step(self, database: Database, *, final: bool = False) -> None:
        """Notes how the last notice went, and sends the next. A `final` one waits, and sends none."""
        if self._sending and (final or self._sending[1].done()):
            self._finish(database, self._sending[0], self._sending[1].result())
        if not (final or self._sending) and (notice := claim_notice(database)):
            self._sending = notice, self._pool.submit(_post, self._url, payload_of(notice))
