"""Reads an exchange into the facts that outcomes, flags and blame are judged on."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.channels.definition import converted_to
from toolglass.channels.hint import taught_by
from toolglass.channels.restore import final_answer
from toolglass.channels.text_calls import may_be_meant, weigh
from toolglass.util.text import one_line
from toolglass.verdicts.calls import CheckedCall, check_call
from toolglass.verdicts.edits.missed import MissedEdit, TurnBefore, missed_edit
from toolglass.verdicts.said import RawOutput, read_said
from toolglass.verdicts.unasked_calls import tools_called_unasked
from toolglass_adapters import harnesses, stacks
from toolglass_adapters.dialects import read_text, without_reasoning
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.harnesses.base import Harness, Purpose
from toolglass_adapters.harnesses.reading import purpose_of, resumes_from_summary
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation, ObservationKind
from toolglass_adapters.model.tool_names import by_name
from toolglass_adapters.model.turn import CUT, Reply, Request
from toolglass_adapters.protocols import Protocol, protocol_for
from toolglass_adapters.protocols.decoding import nested_error
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.jsonio import (
    TOO_DEEP,
    JsonObject,
    as_text,
    is_too_deep,
    load_as_python_does,
    load_object,
)

_REPEATED_CHARS = 800


@dataclass(slots=True)
class Facts:
    """An exchange, read: what was asked, what came back, and from which stack."""

    exchange: Exchange
    gold: Gold | None = None
    protocol: Protocol | None = None
    unreadable: str | None = None
    """Why a generation exchange could not be analysed."""
    request: Request = field(default_factory=Request)
    """As the harness sent it."""
    sent: Request = field(default_factory=Request)
    """As it went upstream."""
    reply: Reply = field(default_factory=Reply)
    """As the stack sent it."""
    delivered: Reply = field(default_factory=Reply)
    """As the harness got it."""
    answer: str = ""
    """The content without inline reasoning, trimmed."""
    calls: list[CheckedCall] = field(default_factory=list)
    faults: set[Outcome] = field(default_factory=set)
    """The outcomes that the calls earn by being unusable."""
    calls_without_tools: bool = False
    """The request has no tools, and the model wrote calls in a form that its prompt did not ask for."""
    has_doubtful_call: bool = False
    """The text has a call that is not delivered, and that a stack's parser might have taken."""
    said: RawOutput | None = None
    """The model's raw output, where the witness or `explain` has it."""
    error: str | None = None
    """The stack's error message."""
    known_error: stacks.KnownError | None = None
    stack_name: str | None = None
    stack_version: str | None = None
    harness: Harness | None = None
    purpose: Purpose = "main"
    missed_edit: MissedEdit | None = None
    """As far as this request shows it. The relay, which could do nothing about one, does not look."""

    @property
    def stack(self) -> stacks.Stack | None:
        return stacks.stack_at(self.stack_name, self.stack_version)

    def has(self, trait: Trait) -> bool:
        return trait in self.exchange.traits

    @property
    def wants_text_calls(self) -> bool:
        """Whether the channel asked for calls as text, so that no parser is at fault for leaving them so."""
        return self.has(Trait.LISTS_TOOLS) or self.has(Trait.RAW)

    @property
    def is_converted(self) -> bool:
        """Whether it went to the stack's chat API in another form than the harness's."""
        return converted_to(self.exchange.traits) is not None

    @property
    def cached_tokens(self) -> int | None:
        """Some APIs need a number, so a writer that has none gives 0."""
        if self.exchange.cached_tokens is not None or self.reply.cached_tokens is None:
            return self.exchange.cached_tokens
        may_be_unknown = (
            self.is_converted or self.has(Trait.RAW) or (self.stack and not self.stack.counts_cached_tokens)
        )
        return self.reply.cached_tokens or (None if may_be_unknown else 0)

    @property
    def context(self) -> int | None:
        """The size of the model's context, where the request or the stack has said it."""
        asked = self.observed("context")
        return self.sent.context_size or (asked.tokens if asked else None)

    @property
    def cut_size(self) -> int | None:
        """How many tokens the stack leaves of a prompt that does not fit that context."""
        return self.context and self.context // (2 if self.stack and self.stack.cuts_to_half else 1)

    def request_object(self) -> JsonObject:
        """The request's JSON, parsed again."""
        return load_object(decode_body(self.exchange.request_body, self.exchange.request_headers)) or {}

    def observed(self, kind: ObservationKind) -> Observation | None:
        """The latest observation of a kind that still applies."""
        found = (one for one in reversed(self.exchange.observations) if one.kind == kind and one.applies)
        return next(found, None)

    @property
    def hit_own_limit(self) -> bool:
        """Whether the request's own token limit ended the reply, and not the end of the context."""
        limit, used = self.sent.max_tokens, self.reply.completion_tokens
        return bool(limit and used and used >= limit)

    @property
    def runs_on(self) -> bool:
        """Whether the reply ends in one stretch of text, over and over. No token limit would be enough."""
        reply = self.reply
        text = (reply.calls[-1].raw if reply.calls else reply.content or reply.reasoning)[-_REPEATED_CHARS:]
        is_periodic = len(text) == _REPEATED_CHARS and text.find(text[: _REPEATED_CHARS * 3 // 4], 1) > 0
        return is_periodic or reply.finish_reason == "repetition"

    @property
    def has_whole_history(self) -> bool:
        return not (self.request.is_partial or resumes_from_summary(self.harness, self.request.messages))

    @property
    def status(self) -> int:
        return self.exchange.status or 0

    @property
    def measured(self) -> bool:
        """Whether the turn is about tools at all."""
        return bool(self.request.tools) or self.gold is not None or self.calls_without_tools

    @property
    def wants_call(self) -> bool | None:
        """What gold, or else `tool_choice`, says about calling. None when neither does."""
        if self.gold:
            return bool(self.gold.calls)
        return {"required": True, "none": False}.get(self.request.choice)

    @property
    def prose_is_rightful(self) -> bool:
        """Whether no call is due. Where nothing says, a result may be answered in words."""
        return self.request.follows_result if self.wants_call is None else not self.wants_call


class Parsed(NamedTuple):
    """What the relay has parsed of an exchange already."""

    request: Request
    sent: Request
    reply: Reply | None


def _read_calls(facts: Facts) -> None:
    reply = facts.reply
    # A harness that offers none may have put its case's tools into the prompt itself.
    tools = facts.request.tools or (facts.gold.offered if facts.gold else {})
    if reply.loaded_tools:
        tools = by_name([*tools.values(), *reply.loaded_tools])
    elif (
        not facts.measured
        and not reply.calls
        and (tools := tools_called_unasked(facts.request, reply.content))
    ):
        facts.calls_without_tools = True
    calls = list(reply.calls)
    answer = final_answer(reply.content) if facts.has(Trait.CONSTRAINS) else None
    if answer is not None:
        facts.answer = answer.strip()
    elif facts.measured and (reply.content or (reply.reasoning and not calls)):
        cut, taught = reply.finish in CUT, taught_by(facts.sent) if facts.has(Trait.LISTS_TOOLS) else ()
        reading = read_text(reply.content, reply.reasoning, tools, cut=cut, taught=taught)
        facts.answer = reading.answer.strip()
        calls += weigh(reading, facts.request, reply.calls, cut=cut).calls
        facts.has_doubtful_call = any(map(may_be_meant, reading.finds))
    elif reply.content:
        facts.answer = without_reasoning(reply.content).strip()
    if any(call.too_deep for call in calls):
        raise UndecodableError(TOO_DEEP)
    facts.calls = [check_call(call, tools, is_cut=reply.finish in (*CUT, None)) for call in calls]
    facts.faults = {checked.fault for checked in facts.calls if checked.fault}
    if facts.exchange.observations and facts.measured:
        facts.said = read_said(
            facts.exchange.observations, facts.request, facts.sent, tools, reply, facts.calls
        )


def _read_error(facts: Facts, body: bytes) -> None:
    reply = facts.reply
    facts.error = reply.error
    if facts.error is None and facts.status >= 400:
        said = as_text(reply.envelope.get("message")) or as_text(reply.envelope.get("detail"))
        facts.error = said or one_line(body[:4000].decode(errors="replace"), 1000)
    if facts.error and (nested := nested_error(reply.envelope)) and nested not in facts.error:
        facts.error = f"{facts.error} ({nested})"
    if facts.error:
        described = f"{facts.error} [{reply.error_code}]" if reply.error_code else facts.error
        facts.known_error = stacks.known_error(described, facts.status, facts.sent)


def identify_stack(facts: Facts) -> None:
    """From the reply, and from what the exchange says of its stack."""
    exchange, known = facts.exchange, facts.known_error
    name, version = stacks.recognise(exchange.response_headers, facts.reply)
    if name is None and known and known.signature.identifies:
        name = known.stack.name
    facts.stack_name = exchange.stack or name
    facts.stack_version = exchange.stack_version or (version if name == facts.stack_name else None)
    if known:
        facts.known_error = stacks.as_said_by(facts.stack, known)


def _read_requests(facts: Facts, protocol: Protocol) -> None:
    exchange = facts.exchange
    body = decode_body(exchange.request_body, exchange.request_headers)
    if (asked := load_object(body)) is None:
        if is_too_deep(body):
            raise UndecodableError(TOO_DEEP)
        asked = load_as_python_does(body)
    if asked is None and 200 <= facts.status < 300:  # the stack read what is not here, so no tool is known
        raise UndecodableError("the request's is missing, or is not a JSON object")
    facts.request = facts.sent = protocol.read_request(asked or {})
    if exchange.sent_request_body and not facts.has(Trait.RAW):
        sent_in = converted_to(exchange.traits) or protocol
        facts.sent = sent_in.read_request(load_object(exchange.sent_request_body) or {})
    elif facts.has(Trait.DROPS_TOOLS):  # imported without the rewritten body
        facts.sent = replace(facts.request, tools={})


def _read_bodies(facts: Facts, protocol: Protocol, parsed: Parsed | None) -> None:
    exchange = facts.exchange
    if parsed:
        facts.request, facts.sent = parsed.request, parsed.sent
    else:
        _read_requests(facts, protocol)
    if facts.has(Trait.RAW):  # a completion, which knows of no choice
        facts.sent = replace(
            facts.request, choice="auto", chosen_tool=None, allowed_tools=None, parallel=True
        )
    elif facts.is_converted and not facts.has(Trait.DROPS_TOOLS):  # it asks for the same in other words
        facts.sent = replace(facts.request, context_size=facts.sent.context_size)
    if exchange.own_reply:  # it says nothing about the stack
        return
    body = decode_body(exchange.response_body, exchange.response_headers)
    facts.reply = facts.delivered = (parsed and parsed.reply) or protocol.read_reply(body)
    if not facts.reply.is_api and is_too_deep(body):
        raise UndecodableError(TOO_DEEP)
    if exchange.withheld:
        facts.delivered = Reply()
    elif exchange.delivered_response_body not in (b"", body):
        facts.delivered = protocol.read_reply(exchange.delivered_response_body)
    _read_calls(facts)
    _read_error(facts, body)


def facts_of(exchange: Exchange, gold: Gold | None = None, parsed: Parsed | None = None) -> Facts:
    facts = Facts(exchange, gold, protocol_for(exchange.method, exchange.path))
    if facts.protocol and exchange.oversize:
        facts.unreadable = "a body was over the size limit (`max_body_mb`), or is not in the imported file"
    elif facts.protocol:
        try:
            _read_bodies(facts, facts.protocol, parsed)
        except UndecodableError as error:
            facts.unreadable = f"a body could not be decoded: {error}"
    identify_stack(facts)
    headers = exchange.request_headers
    facts.harness = harnesses.recognise(headers, facts.request) or harnesses.BY_NAME.get(
        exchange.harness or ""
    )
    facts.purpose = purpose_of(facts.harness, headers, facts.request)
    if facts.request.has_new_results and not parsed:
        facts.missed_edit = missed_edit(
            facts.request.messages, TurnBefore(is_history_whole=facts.has_whole_history)
        )
    return facts
