"""Whether a recorded request can be sent again, in what form, and where."""

from urllib.parse import urlsplit

from toolglass.channels.converting import converted_path
from toolglass.channels.definition import Trait, converted_to
from toolglass.channels.incoming import Incoming
from toolglass.config.settings import Settings
from toolglass.errors import Option, ToolglassError
from toolglass.relay.access import is_loopback
from toolglass.verdicts.facts import Facts, facts_of
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.credentials import MASK
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import as_object, dumps, loads

_MEANINGFUL_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")


def why_not_resendable(exchange: Exchange) -> str | None:
    facts = facts_of(exchange)
    if facts.protocol is None:
        return "it is not a request to a model"
    if facts.unreadable or not exchange.request_body:
        return "its request is not stored"
    if facts.request.previous_id:
        return "it continues a reply that only the stack held (`previous_response_id`)"
    try:
        _parsed(exchange)
    except ValueError:
        return "its request is not JSON"
    return None if facts.request.messages else "its request has no messages"


def _parsed(exchange: Exchange) -> dict[str, object]:
    body = loads(decode_body(exchange.request_body, exchange.request_headers).decode("utf-8-sig"))
    if not isinstance(body, dict):
        raise ValueError("not an object")
    return body


def _meaningful_headers(exchange: Exchange) -> Headers:
    return [pair for pair in exchange.request_headers if pair[0] in _MEANINGFUL_HEADERS]


def resent(exchange: Exchange, model: str) -> tuple[bytes, str, Headers]:
    """The body, path and headers. The body is the recorded one, byte for byte, unless the model differs."""
    body, parsed = decode_body(exchange.request_body, exchange.request_headers), _parsed(exchange)
    if parsed.get("model", "") != model:
        body = dumps(parsed | {"model": model})
    query = "&".join(pair for pair in exchange.query.split("&") if pair and MASK not in pair)
    return body, f"{exchange.path}?{query}" if query else exchange.path, _meaningful_headers(exchange)


def upstream_for(exchange: Exchange, settings: Settings) -> str:
    """A configured upstream's name, or a URL. An imported file must not decide where prompts and keys go."""
    configured = settings.named_upstreams() if settings.upstream or settings.upstreams else {}
    address = exchange.upstream_url
    for name, upstream in configured.items():
        if upstream.address == address or (address is None and name == exchange.upstream):
            return name if name in settings.upstreams else settings.upstream or upstream.url
    if address and is_loopback(urlsplit(address).hostname or ""):
        return address
    if address:
        raise ToolglassError(
            f"exchange {exchange.id} went to {address}; to ask there, give it as ", Option("upstream")
        )
    if len(configured) == 1:
        return settings.upstream or next(iter(configured))
    raise ToolglassError(
        f"exchange {exchange.id} does not say where it went; give ", Option("upstream", "URL")
    )


def as_sent(facts: Facts) -> Incoming:
    """The request that went upstream. For `raw`, which sent a completion, it is the harness's own."""
    exchange, protocol = facts.exchange, facts.protocol or CHAT
    body = b"" if facts.has(Trait.RAW) else exchange.sent_request_body
    sent_in = (converted_to(exchange.traits) if body else None) or protocol
    body = body or decode_body(exchange.request_body, exchange.request_headers)
    parsed = as_object(loads(body.decode("utf-8-sig", "replace")))
    if sent_in is not protocol:
        return Incoming.of(sent_in, parsed, converted_path(exchange.path, protocol, sent_in))
    return Incoming.of(protocol, parsed, exchange.path).with_headers(dict(_meaningful_headers(exchange)))
