"""What changed since the turn before, beyond the new messages that every turn adds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolglass.analysis.detail.lines import difference, message_lines, setting_lines, shared_start
from toolglass.util.text import one_line
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.model.turn import Message, Request, Tool
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import dumps

_NEW_EACH_TURN = ("tools", "previous_response_id", "metadata", "client_metadata")


def _setting_lines(facts: Facts) -> Iterator[str]:
    exchange = facts.exchange
    return setting_lines(decode_body(exchange.request_body, exchange.request_headers), _NEW_EACH_TURN)


def _tool_changes(before: Request, request: Request) -> list[str]:
    def definitions(tools: dict[str, Tool]) -> list[str]:
        return [
            f"tool {key}: {tools[key].description} {dumps(tools[key].schema).decode()}"
            for key in sorted(tools)
        ]

    def order(tools: dict[str, Tool]) -> list[str]:
        return [f"tools: {', '.join(key for key in tools if key in before.tools and key in request.tools)}"]

    changed = difference(definitions(before.tools), definitions(request.tools))
    return changed + difference(order(before.tools), order(request.tools))


def _lines(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        yield from message_lines(replace(message, text=message.text.strip()))


def _history_changes(before: Facts, request: Request) -> list[str]:
    """Between the history that the turn before leads to, and the one that was sent."""
    step, reply = next(steps_backwards(request.messages), None), before.delivered
    if request.is_partial or step is None:
        return []
    expected = [*before.request.messages, Message("assistant", reply.content, reply.calls)]
    sent = [*request.messages[: step.start], step.turn]
    same = shared_start(expected, sent)
    found = difference(_lines(expected[same:]), _lines(sent[same:]))
    if reply.reasoning.strip() and not step.turn.has_reasoning:
        found.append(f"- assistant reasons: {one_line(reply.reasoning, 400)}")
    return found


def changes_since(before: Facts, facts: Facts) -> list[str] | None:
    """Lines that start with `-` or `+`. None if either request cannot be read."""
    if any(one.unreadable or not one.request.messages for one in (before, facts)):
        return None
    return [
        *difference(_setting_lines(before), _setting_lines(facts)),
        *_tool_changes(before.request, facts.request),
        *_history_changes(before, facts.request),
    ]
