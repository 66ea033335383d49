"""A shell command that sends a request to its stack again. Text from the wire is only ever quoted."""

import re
from collections.abc import Iterable
from shlex import quote
from urllib.parse import quote as percent_encoded

from toolglass.channels.converting import converted_path
from toolglass.channels.definition import Trait, converted_to
from toolglass.util.clock import SHORT_ID
from toolglass.util.text import inert_json, printable
from toolglass_adapters import stacks
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.stacks.revealing import Prompt
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.credentials import MASK
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import as_text, load_object

_LONGEST_ARGUMENT, _LONGEST_BODY = 60_000, 250_000
_KEY = "${API_KEY:?set it to the key of the stack, or to anything if it takes none}"
_PLAIN_HEADERS = ("content-type", "anthropic-version", "anthropic-beta")
_KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": ""}
_IN_A_URL = "/?%&=:@,;+[]"


def _inline_body(exchange: Exchange, longest: int) -> str | None:
    """The body as a word of the shell, if it is JSON that is small enough to paste.

    Only JSON can have its control characters written another way, so that pasting it is safe.
    """
    try:
        body = exchange.sent_request_body or decode_body(
            exchange.request_body, exchange.request_headers, longest
        )
        if len(body) <= longest and load_object(body) is not None:
            return inert_json(re.sub(r"[\t\r\n]", " ", body.decode()))
    except (UndecodableError, UnicodeDecodeError):
        pass
    return None


def _rewritten_path(exchange: Exchange) -> str | None:
    """Where the channel sent it, if that is not where the harness did."""
    own, stack = (
        protocol_for(exchange.method, exchange.path),
        stacks.stack_at(exchange.stack, exchange.stack_version),
    )
    if not (own and exchange.sent_request_body):
        return None
    if Trait.RAW in exchange.traits and stack and stack.generate:
        model = as_text((load_object(exchange.sent_request_body) or {}).get("model"))
        return stack.generate(Prompt(""), own.path, {}, Request(model)).path
    chat = converted_to(exchange.traits)
    return converted_path(exchange.path, own, chat) if chat and chat is not own else None


def _url(exchange: Exchange) -> str:
    """The request's URL as a shell word, without the masked parts of its query."""
    query = "&".join(pair for pair in exchange.query.split("&") if pair and MASK not in pair)
    path = _rewritten_path(exchange) or "/" + exchange.path.removeprefix("/") + (f"?{query}" if query else "")
    path = percent_encoded(path, _IN_A_URL, errors="replace")
    if exchange.upstream_url and re.match(r"https?://", exchange.upstream_url):
        return quote(percent_encoded(exchange.upstream_url, _IN_A_URL) + path)
    return '"${UPSTREAM:?set it to the URL of the stack, without /v1}"' + quote(path)


def download_name(exchange_id: str, body: str) -> str:
    return f"{body}-{re.sub(r'[^0-9A-Za-z]', '', exchange_id)[-SHORT_ID:]}.txt"


def _key_options(exchange: Exchange) -> list[str]:
    if exchange.held_credential == "login":
        return ['-u "${UPSTREAM_LOGIN:?set it to USER:PASSWORD}"']
    names = [name for name in _KEY_HEADERS if header(exchange.request_headers, name)]
    if exchange.held_credential or (names and _rewritten_path(exchange)):
        names = list(dict.fromkeys(["authorization", *names]))
    return [f'-H "{name}: {_KEY_HEADERS[name]}{_KEY}"' for name in names]


def curl_command(exchange: Exchange, more_headers: Iterable[str] = (), longest: int = _LONGEST_BODY) -> str:
    """It needs no Toolglass where it runs, and stops with a message if it lacks a key or a file."""
    parts, body = (
        [f"curl -g -X {quote(printable(exchange.method))} --url {_url(exchange)}"],
        _inline_body(exchange, longest),
    )
    from_a_file, names = body is None and bool(exchange.request_body), [*_PLAIN_HEADERS, *more_headers]
    if from_a_file and not exchange.sent_request_body:
        names.append("content-encoding")
    for name in names:
        usual = "application/json" if name == "content-type" and body else None
        if value := header(exchange.request_headers, name) or usual:
            parts.append("-H " + quote(f"{name}: {printable(' '.join(value.split()))}"))
    command = " \\\n  ".join([*parts, *_key_options(exchange)])
    if from_a_file:
        file = download_name(exchange.id, "sent")
        hint = quote(f"First download the body from the exchange's page, and put it here as {file}")
        return (
            f"if [ -s {file} ]; then {command} \\\n  --data-binary @{file}\nelse echo {hint} >&2; false; fi"
        )
    if body and len(body.encode()) > _LONGEST_ARGUMENT:  # `printf` is built in, so has no such limit
        return f"printf %s {quote(body)} |\n{command} \\\n  --data-binary @-"
    return f"{command} \\\n  --data-raw {quote(body)}" if body else command
