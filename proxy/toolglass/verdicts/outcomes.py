"""The sixteen outcomes, each defined by one record. The first that applies wins."""

from collections.abc import Callable

from toolglass.verdicts.facts import Facts
from toolglass.verdicts.records import OutcomeRule
from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.wire.jsonio import as_object

RAISE_LIMIT = "Raise `max_tokens`, or the server's context size if no limit was sent."
RAISE_OWN_LIMIT = "Raise the harness's limit on output tokens (`max_tokens`), so that a whole call fits."
SEE_LOG = "Read the server's log for this request."
_NO_ANSWER = (Outcome.TRANSPORT_ERROR, Outcome.CLIENT_ABORT, Outcome.PROXY_REFUSED)
_TRY_AGAIN_STATUSES = (401, 403, 404, 408, 429, 502, 503, 504)
_REQUEST_FAULT_TYPES = ("invalid_request_error", "BadRequestError", "exceed_context_size_error")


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
        return _says(facts, Outcome.SERVER_PARSE_FAILURE)
    return facts.reply.finish == "calls" and not facts.reply.calls and not facts.answer


def _rejected(facts: Facts) -> bool:
    if facts.status < 500:
        return facts.status >= 400
    envelope = facts.reply.envelope
    kind = (as_object(envelope.get("error")) or envelope).get("type")
    return _says(facts, Outcome.REJECTED) or kind in _REQUEST_FAULT_TYPES


def _server_error(facts: Facts) -> bool:
    reply = facts.reply
    if facts.error is not None or not reply.is_api:
        return True
    if reply.finish:
        return False
    return not (reply.end_marker if reply.streamed else reply.content or reply.reasoning or reply.calls)


def _truncated(facts: Facts) -> bool:
    return facts.reply.finish == "length" and (not facts.calls or facts.calls[-1].fault is not None)


_RULES = (
    OutcomeRule(
        name=Outcome.PROXY_REFUSED,
        meaning="Toolglass itself refused the request. Outside all rates.",
        applies=lambda facts: facts.exchange.ending == "refused",
        blame=Blame.HARNESS,
        severity=0,
        fix="Change the request or the settings, as the reason says.",
    ),
    OutcomeRule(
        name=Outcome.PASSTHROUGH,
        meaning="No generation (another endpoint, or a request left to run in the background), "
        "or too large to analyse. Outside all rates.",
        applies=lambda facts: facts.protocol is None or bool(facts.unreadable or facts.reply.not_an_answer),
    ),
    OutcomeRule(
        name=Outcome.TRANSPORT_ERROR,
        meaning="No connection, a time-out, or the connection or the proxy died part-way.",
        applies=_transport_error,
        blame=Blame.UNDETERMINED,
        severity=94,
        fix="Check that the server is running and can be reached, and read its log.",
        finding="the connection failed in {share}",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.CLIENT_ABORT,
        meaning="The harness hung up before the finish reason.",
        applies=_client_abort,
        blame=Blame.HARNESS,
        severity=10,
        finding="the harness hung up on {share}",
        fix="If nobody cancelled it, raise the harness's time-out: local models can be slow to start.",
    ),
    OutcomeRule(
        name=Outcome.SERVER_PARSE_FAILURE,
        meaning="The stack could not parse the model's output, or announced calls and sent nothing.",
        applies=_server_parse_failure,
        blame=Blame.UNDETERMINED,
        severity=85,
        fix="Check that the server's tool-call parser fits this model.",
        finding="the server failed on {share}",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.GATED,
        meaning="The stack refuses tool use as such.",
        applies=lambda facts: _says(facts, Outcome.GATED),
        blame=Blame.UNDETERMINED,
        severity=100,
        fix="Serve the model with tools turned on.",
        finding="the server refused {share}",
        undefined_because="The model never ran",
        advice="stop",
    ),
    OutcomeRule(
        name=Outcome.REJECTED,
        meaning="Refused before inference for another reason: a 4xx, or a 5xx that blames the request.",
        applies=_rejected,
        blame=Blame.UNDETERMINED,
        severity=91,
        fix="Change what the server's message names, and send the request again.",
        finding="the server refused {share}",
        undefined_because="The model never ran",
        advice="stop",
    ),
    OutcomeRule(
        name=Outcome.SERVER_ERROR,
        meaning="Any other error, a 200 that is not the API, or a reply that just stops.",
        applies=_server_error,
        blame=Blame.UNDETERMINED,
        severity=82,
        fix=SEE_LOG,
        finding="the server failed on {share}",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.TRUNCATED,
        meaning="The token limit ended the reply, and its last call, if any, is unusable.",
        applies=_truncated,
        blame=Blame.UNDETERMINED,
        severity=49,
        finding="the token limit cut off the reply to {share}",
        fix=RAISE_LIMIT,
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.EMPTY,
        meaning="Finished with no content and no call. Reasoning is not content.",
        applies=lambda facts: not facts.answer and not facts.calls,
        blame=Blame.UNDETERMINED,
        severity=46,
        finding="the reply to {share} was empty",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.MALFORMED_CALL,
        meaning="An attempted call does not parse.",
        applies=_has_fault(Outcome.MALFORMED_CALL),
        blame=Blame.UNDETERMINED,
        severity=58,
        finding="a call did not parse in {share}",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.UNKNOWN_TOOL,
        meaning="A call names a tool that was not offered.",
        applies=_has_fault(Outcome.UNKNOWN_TOOL),
        blame=Blame.UNDETERMINED,
        severity=55,
        finding="a call named a tool that was not offered in {share}",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.INVALID_ARGUMENTS,
        meaning="A call breaks its tool's JSON Schema.",
        applies=_has_fault(Outcome.INVALID_ARGUMENTS),
        blame=Blame.UNDETERMINED,
        severity=52,
        finding="a call broke its tool's schema in {share}",
        advice="retry",
    ),
    OutcomeRule(
        name=Outcome.TEXT_CALL,
        meaning="A valid call arrived as text: in content, or in reasoning when there is no content.",
        applies=lambda facts: any(checked.call.source != "native" for checked in facts.calls),
        blame=Blame.STACK,
        severity=64,
        fix="Serve the model with the tool-call parser for this format.",
        finding="a valid call came back as text in {share}",
        advice="review",
    ),
    OutcomeRule(
        name=Outcome.VALID_CALL,
        meaning="Valid native calls.",
        applies=lambda facts: bool(facts.calls),
    ),
    OutcomeRule(
        name=Outcome.PROSE,
        meaning="Text with no attempt at a call.",
        applies=lambda _evidence: True,
        blame=Blame.MODEL,
        severity=43,
        finding="a call was wanted and prose came back in {share}",
    ),
)
OUTCOMES: dict[str, OutcomeRule] = {rule.name: rule for rule in _RULES}

NAMES = tuple(rule.name.value for rule in _RULES)
OUTSIDE_RATES = frozenset({Outcome.PROXY_REFUSED, Outcome.PASSTHROUGH})
USABLE = frozenset({Outcome.VALID_CALL, Outcome.TEXT_CALL})
BAD_CALLS = frozenset({Outcome.MALFORMED_CALL, Outcome.UNKNOWN_TOOL, Outcome.INVALID_ARGUMENTS})
PRODUCED = BAD_CALLS | USABLE | {Outcome.TRUNCATED, Outcome.PROSE}
"""The outcomes that show something of what the model wrote."""
FINISHED = PRODUCED | {Outcome.EMPTY}


def outcome_of(facts: Facts) -> Outcome:
    for rule in _RULES:
        if rule.applies(facts):
            break
    return rule.name


def is_answer(outcome: str, status: int | None) -> bool:
    """Whether it is a result, which asking again should not replace: the stack was reached, and not busy."""
    return outcome == Outcome.GATED or (outcome not in _NO_ANSWER and status not in _TRY_AGAIN_STATUSES)
