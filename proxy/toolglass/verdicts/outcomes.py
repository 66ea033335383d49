"""The sixteen outcomes. `OUTCOMES` is their one home: the first that applies wins."""

from collections.abc import Callable
from dataclasses import dataclass

from toolglass.verdicts.facts import Facts
from toolglass_adapters.wire.jsonio import as_object

_NO_ANSWER = ("transport_error", "client_abort", "proxy_refused")
_TRY_AGAIN_STATUSES = (401, 403, 404, 408, 429, 502, 503, 504)
_REQUEST_FAULT_TYPES = ("invalid_request_error", "BadRequestError", "exceed_context_size_error")


@dataclass(frozen=True, slots=True)
class OutcomeRule:
    name: str
    meaning: str
    applies: Callable[[Facts], bool]


def _says(facts: Facts, outcome: str) -> bool:
    return facts.known_error is not None and facts.known_error.signature.outcome == outcome


def _has_fault(fault: str) -> Callable[[Facts], bool]:
    return lambda facts: fault in facts.faults


def _transport_error(facts: Facts) -> bool:
    # Once the end marker is through, the harness has its whole reply.
    return facts.exchange.ending in ("transport_error", "cut_off") and not facts.reply.end_marker


def _client_abort(facts: Facts) -> bool:
    # Clients also hang up because of what they read: a finish reason, or an error.
    reply = facts.reply
    concluded = reply.finish or reply.end_marker or facts.error is not None
    return facts.exchange.ending == "client_abort" and not concluded


def _server_parse_failure(facts: Facts) -> bool:
    if facts.error is not None:
        return _says(facts, "server_parse_failure")
    return facts.reply.finish == "calls" and not facts.reply.calls and not facts.answer


def _rejected(facts: Facts) -> bool:
    if facts.status < 500:
        return facts.status >= 400
    envelope = facts.reply.envelope
    kind = (as_object(envelope.get("error")) or envelope).get("type")
    return _says(facts, "rejected") or kind in _REQUEST_FAULT_TYPES


def _server_error(facts: Facts) -> bool:
    reply = facts.reply
    if facts.error is not None or not reply.is_api:
        return True
    if reply.finish:
        return False
    return not (reply.end_marker if reply.streamed else reply.content or reply.reasoning or reply.calls)


def _truncated(facts: Facts) -> bool:
    return facts.reply.finish == "length" and (not facts.calls or facts.calls[-1].fault is not None)


OUTCOMES = (
    OutcomeRule(
        "proxy_refused",
        "Toolglass itself refused the request. Outside all rates.",
        lambda facts: facts.exchange.ending == "refused",
    ),
    OutcomeRule(
        "passthrough",
        "Not a generation endpoint, or too large to analyse. Outside all rates.",
        lambda facts: facts.protocol is None or facts.unreadable is not None,
    ),
    OutcomeRule(
        "transport_error",
        "No connection, a time-out, or the connection or the proxy died part-way.",
        _transport_error,
    ),
    OutcomeRule("client_abort", "The harness hung up before the finish reason.", _client_abort),
    OutcomeRule(
        "server_parse_failure",
        "The stack could not parse the model's output, or announced calls and sent nothing.",
        _server_parse_failure,
    ),
    OutcomeRule("gated", "The stack refuses tool use as such.", lambda facts: _says(facts, "gated")),
    OutcomeRule(
        "rejected",
        "Refused before inference for another reason: a 4xx, or a 5xx that blames the request.",
        _rejected,
    ),
    OutcomeRule(
        "server_error",
        "Any other error, a 200 that is not the API, or a reply that just stops.",
        _server_error,
    ),
    OutcomeRule(
        "truncated", "The token limit ended the reply, and its last call, if any, is unusable.", _truncated
    ),
    OutcomeRule(
        "empty",
        "Finished with no content and no call. Reasoning is not content.",
        lambda facts: not facts.answer and not facts.calls,
    ),
    OutcomeRule("malformed_call", "An attempted call does not parse.", _has_fault("malformed_call")),
    OutcomeRule("unknown_tool", "A call names a tool that was not offered.", _has_fault("unknown_tool")),
    OutcomeRule(
        "invalid_arguments", "A call breaks its tool's JSON Schema.", _has_fault("invalid_arguments")
    ),
    OutcomeRule(
        "text_call",
        "A valid call arrived as text: in content, or in reasoning when there is no content.",
        lambda facts: any(checked.call.source != "native" for checked in facts.calls),
    ),
    OutcomeRule("valid_call", "Valid native calls.", lambda facts: bool(facts.calls)),
    OutcomeRule("prose", "Text with no attempt at a call.", lambda _evidence: True),
)

NAMES = tuple(outcome.name for outcome in OUTCOMES)
OUTSIDE_RATES = frozenset({"proxy_refused", "passthrough"})
USABLE = frozenset({"valid_call", "text_call"})
PRODUCED = frozenset({"truncated", *NAMES[NAMES.index("malformed_call") :]})
"""The outcomes that show something of what the model wrote."""
FINISHED = PRODUCED | {"empty"}


def outcome_of(facts: Facts) -> str:
    for outcome in OUTCOMES:
        if outcome.applies(facts):
            break
    return outcome.name


def is_answer(outcome: str, status: int | None) -> bool:
    """Whether it is a result, which asking again should not replace: the stack was reached, and not busy."""
    return outcome == "gated" or (outcome not in _NO_ANSWER and status not in _TRY_AGAIN_STATUSES)
