"""What one reply calls for: pass it on, deliver what the model wrote, or ask again."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple, TypeAlias

from toolglass.channels import Trait
from toolglass.channels.prompt_repairs import LONG_INTEGER
from toolglass.verdicts.calls import can_run, is_of_another_kind
from toolglass.verdicts.checks.output import dropped_calls
from toolglass.verdicts.differences import LOST
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import BAD_CALLS
from toolglass.verdicts.said import RawOutput
from toolglass.verdicts.verdict import Verdict
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.tool_names import address
from toolglass_adapters.model.turn import Call, Reply

_LONG_DIGITS = re.compile(r"[:,\[] ?-?(\d{16,21})[,}\]]")
_BUSY_OR_AWAY = (502, 503, 504)
_NO_SUCH_ENDPOINT = (403, 404, 405, 501)  # a gateway may let only the chat API through


class AskAgain(NamedTuple):
    """This reply will not do, or cannot be trusted."""

    channels: tuple[str, ...] = ("raw", "text")
    """Those that could do better, the least intrusive first."""


Repair: TypeAlias = Reply | AskAgain | None
"""The reply to deliver in its place, or None if it can go as it is."""


def parser_may_have_failed(verdict: Verdict) -> bool:
    facts = verdict.facts
    is_unexplained = facts.known_error is None and facts.status not in _BUSY_OR_AWAY
    return verdict.outcome == Outcome.SERVER_PARSE_FAILURE or (
        verdict.outcome == Outcome.SERVER_ERROR and is_unexplained
    )


def kept_the_tools_out(verdict: Verdict) -> bool:
    """Whether the stack refused the tools, or left them out of the prompt."""
    known = verdict.facts.known_error
    is_refused = verdict.outcome == Outcome.REJECTED and verdict.blame == Blame.STACK
    if verdict.outcome == Outcome.GATED or (is_refused and not (known and known.is_about_the_context)):
        return True
    return FlagName.TOOLS_DROPPED in verdict.flags and not verdict.calls


def dropped_markers(verdict: Verdict) -> bool:
    known = verdict.facts.known_error
    return known is not None and known.signature.name == "dropped_markers"


def _is_only_reasoning(facts: Facts, said: RawOutput) -> bool:
    """Whether the stack took all of it for reasoning that the prompt opened, which the text cannot show."""
    reply = facts.reply
    return (
        bool(reply.reasoning)
        and not (reply.content.strip() or reply.calls)
        and said.answer == said.text.strip()
    )


def _was_mishandled(facts: Facts, said: RawOutput) -> bool:
    """Whether the harness would lose by getting the stack's reply.

    A wrong call that a tolerant parser made usable is no loss, unless a token limit had cut it short.
    """
    if not said.differences or not (said.differences.changes or dropped_calls(facts)):
        return False
    has_wrong = any(checked.fault for checked in said.calls)
    is_usable = len(facts.reply.calls) == len(said.calls) and not facts.faults
    is_unreadable = any(checked.arguments is None for checked in said.calls)
    return said.cut or not ((has_wrong and is_usable) or (is_unreadable and facts.reply.calls))


def _as_written(facts: Facts, said: RawOutput) -> Reply:
    reply = facts.reply
    calls = said.deliverable
    has_clean_text = (
        reply.calls and len(facts.calls) == len(reply.calls) and 0 < len(calls) == len(said.calls)
    )
    return replace(
        reply,
        content=reply.content if has_clean_text else said.prose,
        calls=calls if facts.request.parallel else calls[:1],
        finish="length" if said.cut else "stop",
    )


def _by_what_was_said(verdict: Verdict, said: RawOutput) -> Repair:
    facts = verdict.facts
    is_swallowed = verdict.diagnosis.cause == FlagName.OUTPUT_SWALLOWED and verdict.blame == Blame.STACK
    if _is_only_reasoning(facts, said) or not (is_swallowed or _was_mishandled(facts, said)):
        return AskAgain() if parser_may_have_failed(verdict) else None
    return AskAgain() if LOST in said.answer else _as_written(facts, said)


def _addressed(facts: Facts) -> Reply | None:
    """The reply with the namespaces that the stack flattened or left out, if that makes its calls run."""
    tools, calls = facts.request.tools, [replace(call) for call in facts.reply.calls]
    for call in calls:
        if not (call.namespace or call.built_in):
            address(call, tools)
    is_mended = all(call.kind == "function" and can_run(call, tools) for call in calls)
    return replace(facts.reply, calls=calls) if is_mended and calls != facts.reply.calls else None


def _may_be_rounded(call: Call) -> bool:
    """Whether it has an integer that is just what a float would make of a longer one."""
    found = map(int, _LONG_DIGITS.findall(call.raw))
    return any(
        one >= LONG_INTEGER and one in (int(float(one)), int(Decimal(repr(float(one))))) for one in found
    )


def may_have_lost_its_markers(verdict: Verdict) -> bool:
    """Whether text has a tool's name and then JSON, as a call does whose markers were control tokens."""
    facts = verdict.facts
    if verdict.outcome not in (Outcome.PROSE, Outcome.TEXT_CALL) or not facts.answer.endswith("}"):
        return False
    return any(re.search(rf"(?<![\w\]>:]){re.escape(name)}\{{", facts.answer) for name in facts.request.tools)


def _by_the_wire(verdict: Verdict) -> Repair:
    facts, outcome = verdict.facts, verdict.outcome
    is_swallowed = outcome == Outcome.EMPTY and FlagName.OUTPUT_SWALLOWED in (
        *verdict.flags,
        *verdict.unchecked,
    )
    is_garbled = verdict.blame == Blame.STACK and outcome in BAD_CALLS and facts.reply.calls
    if (is_swallowed and verdict.blame != Blame.HARNESS) or is_garbled:
        return AskAgain()
    if parser_may_have_failed(verdict):
        is_known = outcome == Outcome.SERVER_PARSE_FAILURE
        return AskAgain() if is_known or (facts.stack and facts.stack.loses_slots) else None
    is_suspect = may_have_lost_its_markers(verdict) or any(map(_may_be_rounded, facts.reply.calls))
    return AskAgain(("raw",)) if is_suspect else None


def _cannot_keep_to_the_hint(verdict: Verdict) -> bool:
    """Whether no call parses. The form is Toolglass's own, and the harness would get nothing to answer."""
    is_broken = verdict.outcome == Outcome.MALFORMED_CALL and verdict.blame == Blame.MODEL
    return is_broken and all(checked.arguments is None for checked in verdict.calls)


def _has_failed(verdict: Verdict) -> bool:
    is_busy = verdict.facts.status in (*_BUSY_OR_AWAY, 401, 429)
    return verdict.outcome in (Outcome.REJECTED, Outcome.SERVER_ERROR) and not is_busy


def _without_the_parser(verdict: Verdict) -> Repair:
    """For a reply of `raw` or `text`. Whatever failed there may still work as the harness sent it."""
    facts = verdict.facts
    if facts.has(Trait.DROPS_TOOLS) and _cannot_keep_to_the_hint(verdict):
        return AskAgain(("constrained",))
    if facts.has(Trait.RAW) and (kept_the_tools_out(verdict) or facts.status in _NO_SUCH_ENDPOINT):
        return AskAgain(("text",))
    if dropped_markers(verdict):
        return AskAgain(("native", "text"))
    # The stack's parser may take what is in doubt here, and its grammar may keep the model from a bad call.
    is_unusable = verdict.outcome in BAD_CALLS or facts.has_doubtful_call
    return AskAgain(("native",)) if _has_failed(verdict) or is_unusable else None


def repair_of(verdict: Verdict) -> Repair:
    facts = verdict.facts
    if facts.exchange.ending != "complete":
        return None
    if facts.has(Trait.DROPS_TOOLS) or facts.has(Trait.RAW):
        return _without_the_parser(verdict)
    is_on_another_api = (
        facts.protocol is not None and not facts.protocol.chat_shaped and not facts.is_converted
    )
    if facts.is_converted and _has_failed(verdict):  # the fault may be the conversion's
        may_hang = parser_may_have_failed(verdict) and facts.stack and facts.stack.loses_slots
        return AskAgain(("raw", "text", "native") if may_hang else ("native",))
    is_beyond_the_converter = kept_the_tools_out(verdict) and verdict.outcome == Outcome.REJECTED
    if is_on_another_api and (is_beyond_the_converter or FlagName.WRONG_PATH in verdict.flags):
        return AskAgain(("chat", "raw", "text") if is_beyond_the_converter else ("chat",))
    if kept_the_tools_out(verdict):
        return AskAgain()
    if facts.request.choice == "none":
        return None
    if any(is_of_another_kind(call, facts.request.tools) for call in facts.reply.calls):
        return AskAgain(("chat", "raw", "text"))
    if Outcome.UNKNOWN_TOOL in facts.faults and (addressed := _addressed(facts)):
        return addressed
    return (
        _by_what_was_said(verdict, facts.said)
        if facts.said and facts.said.differences
        else _by_the_wire(verdict)
    )
