"""Prepares one exchange for its page. The page of a huge one is small, and links to the whole."""

from collections import Counter
from collections.abc import Iterator

from toolglass.analysis.detail.channel_diff import reply_changes, request_changes
from toolglass.analysis.detail.curl import curl_command
from toolglass.analysis.detail.exchange import ExchangeDetail, result_of
from toolglass.analysis.detail.explanation import cautions, statements
from toolglass.analysis.detail.highlight import Marked, all_marked, gold_beside_actual
from toolglass.analysis.detail.wrote_and_got import Pieces, quoted_and_shown, wrote_and_got
from toolglass.verdicts.calls import CheckedCall
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject

_FIRST_MESSAGES, _LAST_MESSAGES = 4, 56
_CLIPPED, _ALL = 4000, 2**31  # characters
_SMALL_BYTES = 300_000
_ITEMS, _MOST_CALLS = 50, 2000
_PREVIEW_BYTES = 20_000
_DIFFABLE_BYTES = 300_000


def _preview(body: bytes, headers: Headers) -> tuple[str, bool]:
    """A body's start, and whether that is all."""
    try:
        body = decode_body(body, headers)
    except UndecodableError:
        body = body[: _PREVIEW_BYTES + 1]
    return body[:_PREVIEW_BYTES].decode(errors="backslashreplace"), len(body) <= _PREVIEW_BYTES


def _calls(detail: ExchangeDetail, most: int) -> Iterator[tuple[CheckedCall, Pieces, list[str | None]]]:
    """The calls to show, each with its text and its problems.

    Only exact bytes can be checked again. A redacted value would break rules that the real one kept.
    """
    if detail.row["body_state"] == "exact":
        for checked in detail.facts.calls[:most]:
            tool = detail.facts.request.tools.get(checked.name)
            yield checked, *all_marked(checked, tool.schema if tool else None)
        return
    for row in detail.calls[:most]:
        text = Marked("", "", row["arguments"] or row["unparsed"] or "(its arguments are not kept)").clipped()
        yield (
            CheckedCall(Call(row["name"], None, source=row["source"])),
            [(text.after, False)],
            [row["problem"]],
        )


def _heading(detail: ExchangeDetail) -> str:
    """A call that the server changed or lost is not headed as valid."""
    flags = (
        one["flag"] for one in detail.flags if one["flag"] in (FlagName.CALL_ALTERED, FlagName.CALL_DROPPED)
    )
    return str(
        next(flags, Outcome.VALID_CALL)
        if detail.row["outcome"] == Outcome.VALID_CALL
        else detail.row["outcome"]
    )


def _changes(detail: ExchangeDetail) -> Iterator[tuple[str, list[str] | None]]:
    facts, channel = detail.facts, f"What channel {detail.exchange.channel} changed in the"
    yield "What changed since the turn before", detail.changes
    if len(detail.exchange.sent_request_body) <= _DIFFABLE_BYTES:
        yield f"{channel} request", request_changes(facts)
    if facts.delivered is not facts.reply:
        yield f"{channel} reply", reply_changes(facts)


def exchange_view(detail: ExchangeDetail, *, whole: bool) -> JsonObject:
    exchange, facts = detail.exchange, detail.facts
    messages, found = facts.request.messages, list(statements(facts))
    texts = [facts.reply.content, facts.reply.reasoning, *(one.text for one in found)]
    texts += [message.text for message in messages]
    texts += [call.raw for message in messages for call in message.calls]
    most_calls, is_asked_for_whole = _MOST_CALLS if whole else _ITEMS, whole
    whole = whole or sum(len(text) + 100 for text in texts) <= _SMALL_BYTES
    skipped = 0 if whole else max(0, len(messages) - _FIRST_MESSAGES - _LAST_MESSAGES)
    ids = Counter(call.id for message in messages for call in message.calls)
    bodies: tuple[tuple[str, bytes, Headers], ...] = (
        ("request", exchange.request_body, exchange.request_headers),
        ("sent", exchange.sent_request_body, []),
        ("response", exchange.response_body, exchange.response_headers),
        ("delivered", exchange.delivered_response_body, []),
    )
    return {
        "row": detail.row,
        "flags": detail.flags,
        "exchange": exchange,
        "tools": list(facts.request.tools.values())[:200],
        "first_messages": messages[:_FIRST_MESSAGES],
        "skipped_messages": skipped,
        "last_messages": messages[_FIRST_MESSAGES + skipped :],
        "longest": _ALL if whole else _CLIPPED,
        "both": wrote_and_got(facts) if detail.row["protocol"] and exchange.response_body else None,
        "missed_edit": quoted_and_shown(facts),
        "standing": detail.score,
        "reply": facts.reply,
        "heading": _heading(detail),
        "called": {
            call.id: f"{call.name} {call.raw[:200]}"
            for one in messages
            for call in one.calls
            if ids[call.id] == 1
        },
        "calls": list(_calls(detail, most_calls)),
        "calls_left_out": max(0, len(detail.calls) - most_calls),
        "is_whole": is_asked_for_whole,
        "score": detail.score and gold_beside_actual(detail.score, detail.calls[:_ITEMS]),
        "statements": found,
        "cautions": cautions(found),
        "changes": {title: lines for title, lines in _changes(detail) if lines},
        "results": list(map(result_of, detail.calls[:most_calls])),
        "bodies": [
            (name, len(body), headers, *_preview(body, headers)) for name, body, headers in bodies if body
        ],
        "curl": curl_command(exchange) if exchange.request_body or exchange.method == "GET" else None,
    }
