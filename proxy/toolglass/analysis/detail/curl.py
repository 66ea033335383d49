"""A shell command that sends an exchange's request to its stack again. Text from the wire is only ever
quoted.
"""

import re
from shlex import quote
from urllib.parse import quote as percent_encoded

from toolglass.util.text import inert_json, printable
from toolglass_adapters.model.exchange import Exchange, header
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.credentials import MASK
from toolglass_adapters.wire.jsonio import load_object

_LONGEST_BODY = 60_000  # well under the limit on one argument
_PLAIN_HEADERS = ("content-type", "anthropic-version", "anthropic-beta")
_KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": ""}
_IN_A_URL = "/?%&=:@,;+[]"


def _inline_body(exchange: Exchange) -> str | None:
    """Only JSON can have its control characters written another way, so that pasting it is safe."""
    try:
        body = exchange.sent_request_body or decode_body(
            exchange.request_body, exchange.request_headers, _LONGEST_BODY
        )
        if len(body) <= _LONGEST_BODY and load_object(body) is not None:
            return inert_json(re.sub(r"[\t\r\n]", " ", body.decode()))
    except (UndecodableError, UnicodeDecodeError):
        pass
    return None


def curl_command(exchange: Exchange) -> str:
    query = "&".join(pair for pair in exchange.query.split("&") if pair and MASK not in pair)
    path = percent_encoded(
        "/" + exchange.path.removeprefix("/") + f"?{query}" * bool(query), _IN_A_URL, errors="replace"
    )
    known = re.match(r"https?://", exchange.upstream_url or "")
    url = (
        quote(percent_encoded(exchange.upstream_url or "", _IN_A_URL) + path)
        if known
        else '"$UPSTREAM"' + quote(path)
    )
    parts, body = [f"curl -g -X {quote(printable(exchange.method))} --url {url}"], _inline_body(exchange)
    piped = body is None and bool(exchange.request_body)
    for name in (*_PLAIN_HEADERS, *["content-encoding"] * (piped and not exchange.sent_request_body)):
        if value := header(exchange.request_headers, name) or (
            name == "content-type" and body and "application/json"
        ):
            parts.append("-H " + quote(f"{name}: {printable(' '.join(value.split()))}"))
    parts += [
        f'-H "{name}: {scheme}$API_KEY"'
        for name, scheme in _KEY_HEADERS.items()
        if header(exchange.request_headers, name)
    ]
    parts += [f"--data-raw {quote(body)}"] if body else ["--data-binary @-"] * piped
    return f"toolglass show --body sent -- {quote(exchange.id)} |\n" * piped + " \\\n  ".join(parts)
