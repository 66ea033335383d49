"""What a channel changed in an exchange, as lines that start with `-`, `+` or a space."""

from collections.abc import Iterable, Iterator
from difflib import unified_diff
from itertools import islice

from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.turn import Message, Reply, Request
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import dumps, load_object

_CONVERSATION_KEYS = ("messages", "input", "system", "instructions")


def _difference(before: Iterable[str], after: Iterable[str]) -> list[str]:
    lines = islice(unified_diff(list(before), list(after), n=0, lineterm=""), 2, None)
    return [f"{line[0]} {line[1:]}" for line in lines if not line.startswith("@@")]


def _message_lines(message: Message) -> Iterator[str]:
    yield from (f"{message.role}: {line}" for line in message.text.splitlines() if line)
    yield from (f"{message.role} calls {call.name} {call.raw}" for call in message.calls)


def _request_lines(body: bytes, request: Request) -> Iterator[str]:
    fields = load_object(body) or {}
    yield from (
        f"{key}: {dumps(fields[key]).decode()}" for key in sorted(fields) if key not in _CONVERSATION_KEYS
    )
    for message in request.messages:
        yield from _message_lines(message)


def _reply_lines(reply: Reply) -> Iterator[str]:
    yield from _message_lines(Message("assistant", reply.content, reply.calls))
    yield f"finish: {reply.finish_reason}"


def request_changes(facts: Facts) -> list[str]:
    exchange = facts.exchange
    if not exchange.sent_request_body or facts.unreadable:
        return []
    asked = _request_lines(decode_body(exchange.request_body, exchange.request_headers), facts.request)
    return _difference(asked, _request_lines(exchange.sent_request_body, facts.sent))


def reply_changes(facts: Facts) -> list[str]:
    return _difference(_reply_lines(facts.reply), _reply_lines(facts.delivered))
