"""A shell command that sends an exchange's request to its stack again. Text from the wire is only ever
quoted.
"""

import re
from shlex import quote
from urllib.parse import quote as percent_encoded

from toolglass.util.text import inert_json, printable
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.credentials import MASK
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import load_object

_LONGEST_BODY = 60_000  # well under the limit on one argument
_PLAIN_HEADERS = ("content-type", "anthropic-version", "anthropic-beta")
_KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": ""}
_IN_A_URL = "/?%&=:@,;+[]"


def _inline_body(exchange: Exchange) -> str | None:
    """The body as an argument, if it is small JSON.

    Only JSON can have its control characters written another way, so that pasting it is safe.
    """
    try:
        body = exchange.sent_request_body or decode_body(
            exchange.request_body, exchange.request_headers, _LONGEST_BODY
        )
        if len(body) <= _LONGEST_BODY and load_object(body) is not None:
            return inert_json(re.sub(r"[\t\r\n]", " ", body.decode()))
    except (UndecodableError, UnicodeDecodeError):
        pass
    return None


def _url(exchange: Exchange) -> str:
    """The request's URL as a shell word, without the masked parts of its query."""
    path = "/" + exchange.path.removeprefix("/")
    if query := "&".join(pair for pair in exchange.query.split("&") if pair and MASK not in pair):
        path += f"?{query}"
    path = percent_encoded(path, _IN_A_URL, errors="replace")
    if exchange.upstream_url and re.match(r"https?://", exchange.upstream_url):
        return quote(percent_encoded(exchange.upstream_url, _IN_A_URL) + path)
    return '"$UPSTREAM"' + quote(path)


def curl_command(exchange: Exchange) -> str:
    parts, body = (
        [f"curl -g -X {quote(printable(exchange.method))} --url {_url(exchange)}"],
        _inline_body(exchange),
    )
    piped, names = body is None and bool(exchange.request_body), list(_PLAIN_HEADERS)
    if piped and not exchange.sent_request_body:
        names.append("content-encoding")
    for name in names:
        usual = "application/json" if name == "content-type" and body else None
        if value := header(exchange.request_headers, name) or usual:
            parts.append("-H " + quote(f"{name}: {printable(' '.join(value.split()))}"))
    parts += [
        f'-H "{name}: {scheme}$API_KEY"'
        for name, scheme in _KEY_HEADERS.items()
        if header(exchange.request_headers, name)
    ]
    if body:
        parts.append(f"--data-raw {quote(body)}")
    elif piped:
        parts[0] = f"toolglass show --body sent -- {quote(exchange.id)} |\n{parts[0]}"
        parts.append("--data-binary @-")
    return " \\\n  ".join(parts)
