"""The sixteen outcomes. `OUTCOMES` is their one home: the first that applies wins."""

from collections.abc import Callable
from dataclasses import dataclass

from toolglass.verdicts.facts import Evidence
from toolglass_adapters.wire.jsonio import as_object

_NO_ANSWER = ("transport_error", "client_abort", "proxy_refused")
_TRY_AGAIN_STATUSES = (401, 403, 404, 408, 429, 502, 503, 504)
_REQUEST_FAULT_TYPES = ("invalid_request_error", "BadRequestError", "exceed_context_size_error")


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    meaning: str
    applies: Callable[[Evidence], bool]


def _says(evidence: Evidence, outcome: str) -> bool:
    return evidence.known_error is not None and evidence.known_error.signature.outcome == outcome


def _has_fault(fault: str) -> Callable[[Evidence], bool]:
    return lambda evidence: fault in evidence.faults


def _transport_error(evidence: Evidence) -> bool:
    # Once the end marker is through, the harness has its whole reply.
    return evidence.exchange.ending in ("transport_error", "cut_off") and not evidence.reply.end_marker


def _client_abort(evidence: Evidence) -> bool:
    # Clients also hang up because of what they read: a finish reason, or an error.
    reply = evidence.reply
    concluded = reply.finish or reply.end_marker or evidence.error is not None
    return evidence.exchange.ending == "client_abort" and not concluded


def _server_parse_failure(evidence: Evidence) -> bool:
    if evidence.error is not None:
        return _says(evidence, "server_parse_failure")
    return evidence.reply.finish == "calls" and not evidence.reply.calls and not evidence.answer


def _rejected(evidence: Evidence) -> bool:
    if evidence.status < 500:
        return evidence.status >= 400
    envelope = evidence.reply.envelope
    kind = (as_object(envelope.get("error")) or envelope).get("type")
    return _says(evidence, "rejected") or kind in _REQUEST_FAULT_TYPES


def _server_error(evidence: Evidence) -> bool:
    reply = evidence.reply
    if evidence.error is not None or not reply.is_api:
        return True
    if reply.finish:
        return False
    return not (reply.end_marker if reply.streamed else reply.content or reply.reasoning or reply.calls)


def _truncated(evidence: Evidence) -> bool:
    return evidence.reply.finish == "length" and (not evidence.calls or evidence.calls[-1].fault is not None)


OUTCOMES = (
    Outcome(
        "proxy_refused",
        "Toolglass itself refused the request. Outside all rates.",
        lambda evidence: evidence.exchange.ending == "refused",
    ),
    Outcome(
        "passthrough",
        "Not a generation endpoint, or too large to analyse. Outside all rates.",
        lambda evidence: evidence.protocol is None or evidence.unreadable is not None,
    ),
    Outcome(
        "transport_error",
        "No connection, a time-out, or the connection or the proxy died part-way.",
        _transport_error,
    ),
    Outcome("client_abort", "The harness hung up before the finish reason.", _client_abort),
    Outcome(
        "server_parse_failure",
        "The stack could not parse the model's output, or announced calls and sent nothing.",
        _server_parse_failure,
    ),
    Outcome("gated", "The stack refuses tool use as such.", lambda evidence: _says(evidence, "gated")),
    Outcome(
        "rejected",
        "Refused before inference for another reason: a 4xx, or a 5xx that blames the request.",
        _rejected,
    ),
    Outcome(
        "server_error",
        "Any other error, a 200 that is not the API, or a reply that just stops.",
        _server_error,
    ),
    Outcome(
        "truncated", "The token limit ended the reply, and its last call, if any, is unusable.", _truncated
    ),
    Outcome(
        "empty",
        "Finished with no content and no call. Reasoning is not content.",
        lambda evidence: not evidence.answer and not evidence.calls,
    ),
    Outcome("malformed_call", "An attempted call does not parse.", _has_fault("malformed_call")),
    Outcome("unknown_tool", "A call names a tool that was not offered.", _has_fault("unknown_tool")),
    Outcome("invalid_arguments", "A call breaks its tool's JSON Schema.", _has_fault("invalid_arguments")),
    Outcome(
        "text_call",
        "A valid call arrived as text: in content, or in reasoning when there is no content.",
        lambda evidence: any(checked.call.source != "native" for checked in evidence.calls),
    ),
    Outcome("valid_call", "Valid native calls.", lambda evidence: bool(evidence.calls)),
    Outcome("prose", "Text with no attempt at a call.", lambda _evidence: True),
)

NAMES = tuple(outcome.name for outcome in OUTCOMES)
OUTSIDE_RATES = frozenset({"proxy_refused", "passthrough"})
USABLE = frozenset({"valid_call", "text_call"})
PRODUCED = frozenset({"truncated", *NAMES[NAMES.index("malformed_call") :]})
"""The outcomes that show something of what the model wrote."""
FINISHED = PRODUCED | {"empty"}


def outcome_of(evidence: Evidence) -> str:
    for outcome in OUTCOMES:
        if outcome.applies(evidence):
            break
    return outcome.name


def is_answer(outcome: str, status: int | None) -> bool:
    """Whether it is a result, which asking again should not replace: the stack was reached, and not busy."""
    return outcome == "gated" or (outcome not in _NO_ANSWER and status not in _TRY_AGAIN_STATUSES)
