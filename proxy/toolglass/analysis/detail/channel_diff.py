"""What a channel changed in an exchange, as lines that start with `-`, `+` or a space."""

from collections.abc import Iterator

from toolglass.analysis.detail.lines import difference, message_lines, setting_lines
from toolglass.channels.definition import Trait, converted_to
from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.turn import Message, Reply, Request
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import load_object


def _request_lines(body: bytes, request: Request) -> Iterator[str]:
    yield from setting_lines(body)
    for message in request.messages:
        yield from message_lines(message)


def _reply_lines(reply: Reply) -> Iterator[str]:
    yield from message_lines(Message("assistant", reply.content, reply.calls))
    yield f"finish: {reply.finish_reason}"


def request_changes(facts: Facts) -> list[str]:
    exchange = facts.exchange
    if not exchange.sent_request_body or facts.unreadable or facts.has(Trait.RAW):
        return []
    asked = _request_lines(decode_body(exchange.request_body, exchange.request_headers), facts.request)
    chat = converted_to(exchange.traits)
    sent = chat.read_request(load_object(exchange.sent_request_body) or {}) if chat else facts.sent
    return difference(asked, _request_lines(exchange.sent_request_body, sent))


def reply_changes(facts: Facts) -> list[str]:
    if facts.exchange.withheld:
        return []
    return difference(_reply_lines(facts.reply), _reply_lines(facts.delivered))
