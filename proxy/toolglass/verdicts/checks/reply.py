"""Flags for a reply that lost output, contradicts its request, or has calls that are not what they seem."""

import re

from toolglass.channels import Trait
from toolglass.util.text import clip
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED, RAISE_LIMIT, RAISE_OWN_LIMIT
from toolglass.verdicts.records import UNCHECKED, Flag, Unchecked
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.tool_names import tool_of
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.wire.jsonio import JsonObject, as_objects, as_text

_A_CALL = 20  # tokens, for a short one
CHECK_STOPS = "Check that none of the request's `stop` strings can occur inside a call."
_GREEDY_MARGIN = 2.0  # penalties can move a choice by less
_NEVER_SAMPLED = -9.0


def tool_choice_ignored(facts: Facts, outcome: Outcome) -> str | None:
    """Checks the reply against `tool_choice`.

    Judged on what went upstream: where a channel made it an instruction, the stack had none to obey.
    """
    sent, native = facts.sent, facts.reply.calls_to_run
    if outcome not in FINISHED or not sent.tools:
        return None
    if sent.choice == "none" and native:
        return "`tool_choice` is none, and the reply has a call"
    if sent.choice == "required" and outcome == Outcome.PROSE and facts.reply.finish != "filtered":
        return "`tool_choice` requires a call, and the reply has none"
    for call in native:
        if sent.chosen_tool not in (None, call.name):
            return f"`tool_choice` names {sent.chosen_tool}, and the reply calls {clip(call.name, 80)}"
        if sent.allowed_tools is not None and not {call.name, call.namespace} & set(sent.allowed_tools):
            return f"the reply calls {clip(call.name, 80)}, which is not among the `allowed_tools`"
    return None


def parallel_ignored(facts: Facts, outcome: Outcome) -> str | None:
    made = len(facts.reply.calls_to_run)
    ignored = outcome in FINISHED and not facts.sent.parallel and made > 1
    return f"parallel calls were turned off, and the reply has {made}" if ignored else None


def n_ignored(facts: Facts, outcome: Outcome) -> str | None:
    asked, given = facts.sent.n, facts.reply.choices
    ignored = asked > 1 and given < asked and outcome in FINISHED and facts.exchange.ending == "complete"
    return f"`n` is {asked}, and the reply has {given}" if ignored else None


def constraint_ignored(facts: Facts, outcome: Outcome) -> str | None:
    if not facts.has(Trait.CONSTRAINS) or outcome not in FINISHED:
        return None
    written = without_reasoning(facts.reply.content).lstrip()
    return (
        f"the reply is no JSON object: it starts {written[:20]!r}" if written[:1] not in ("", "{") else None
    )


def call_in_reasoning(facts: Facts, outcome: Outcome) -> str | None:
    taken = facts.reply.reasoning and any(checked.call.source == "reasoning" for checked in facts.calls)
    return (
        "the call is in the reasoning field, and there is no content"
        if taken and outcome in FINISHED
        else None
    )


def irregular_call(facts: Facts, outcome: Outcome) -> str | None:
    if outcome != Outcome.VALID_CALL:
        return None
    calls = [checked.call for checked in facts.calls]
    for call in calls:
        tool = tool_of(call, facts.sent.tools)
        if tool and tool.kind == "custom" and call.kind == "function":
            return f"{clip(call.name, 80)} is a custom tool, and its call came as a function's"
        if call.irregular:
            return f"the call to {clip(call.name, 80)} is valid, but {call.irregular}"
    ids = [call.id for call in calls if call.id]
    return "two calls share an id" if len(set(ids)) < len(ids) else None


def _logprob(token: JsonObject) -> float:
    value = token.get("logprob")
    return max(value, -1e9) if isinstance(value, int | float) else 0


def _letters(token: JsonObject) -> str:
    return re.sub(r"\W", "", as_text(token.get("token")))


def grammar_forced(facts: Facts, outcome: Outcome) -> str | None:
    """Checks for a token of a call that the model did not choose.

    It needs `top_logprobs`. A token that sampling could not have chosen was put there.
    """
    reply, greedy = facts.reply, facts.sent.temperature == 0
    if not reply.logprobs or not reply.calls or outcome not in FINISHED:
        return None
    written = " ".join(f"{call.name} {call.raw}" for call in reply.calls)
    for token in reply.logprobs:
        best = max(as_objects(token.get("top_logprobs")), key=_logprob, default=token)
        unlikely = (
            _logprob(best) - _logprob(token) > _GREEDY_MARGIN if greedy else _logprob(token) < _NEVER_SAMPLED
        )
        chosen, wanted = _letters(token), _letters(best)
        # Punctuation, and another cut of the same word, change no tool and no value.
        if unlikely and not (chosen.startswith(wanted) or wanted.startswith(chosen)) and chosen in written:
            swap = f"the model wanted {clip(wanted, 40)!r} and got {clip(chosen, 40)!r}"
            return f"{swap} (log-probability {_logprob(token):.1f})"
    return None


def _has_tokens_to_spare(reply: Reply) -> bool:
    """Whether a reply cost far more tokens than its text needs, so that a call may have gone with them."""
    tokens = (reply.completion_tokens or 0) // max(1, reply.choices) - reply.reasoning_tokens
    return tokens > _A_CALL + len((reply.content + reply.reasoning).encode(errors="replace")) // 3


def output_swallowed(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
    reply = facts.reply
    if outcome == Outcome.PROSE and facts.sent.tools and facts.said is None and _has_tokens_to_spare(reply):
        return UNCHECKED
    if (
        outcome not in (Outcome.EMPTY, Outcome.TRUNCATED, Outcome.SERVER_PARSE_FAILURE)
        or facts.error is not None
    ):
        return None
    if reply.content.strip() or reply.reasoning.strip() or reply.calls or reply.finish == "filtered":
        return None
    if reply.completion_tokens is None and not reply.logprobs:
        return UNCHECKED
    tokens = (reply.completion_tokens or len(reply.logprobs)) // max(
        1, reply.choices
    ) - reply.reasoning_tokens
    # White space that did come back accounts for at most a token a character.
    if tokens - len(reply.content) - len(reply.reasoning) <= 2:
        return None
    return f"{tokens} tokens were generated and nothing came back"


def length_masked(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
    reply, limit = facts.reply, facts.sent.max_tokens
    if outcome not in FINISHED or not limit or reply.finish == "length":
        return None
    if reply.completion_tokens is None or reply.choices > 1:  # stacks differ on what they sum over choices
        return UNCHECKED
    if reply.completion_tokens != limit:
        return None
    return f"all {limit} allowed tokens were used, but the finish reason is {reply.finish_reason!r}"


def _who_swallowed(facts: Facts, outcome: Outcome) -> tuple[Blame, str | None] | None:
    if outcome == Outcome.TRUNCATED:
        return (Blame.HARNESS, RAISE_OWN_LIMIT) if facts.hit_own_limit else (Blame.UNDETERMINED, RAISE_LIMIT)
    if facts.sent.stop:  # the output may have been one of them
        return Blame.UNDETERMINED, CHECK_STOPS
    return None


def _who_masked(facts: Facts, outcome: Outcome) -> tuple[Blame, str | None] | None:
    """The request's limit broke a call before the stack hid that.

    A whole reply may have ended there anyway.
    """
    is_cut = facts.calls and facts.calls[-1].fault == Outcome.MALFORMED_CALL
    return (Blame.HARNESS if is_cut else Blame.UNDETERMINED), None


RECORDS = (
    Flag(
        name=FlagName.OUTPUT_SWALLOWED,
        meaning="More than two tokens were generated and nothing came back.",
        check=output_swallowed,
        blame=Blame.UNDETERMINED,  # a parser swallows a right call that it cannot read, and a wrong one too
        severity=88,
        explains="always",
        reason="the server discarded the model's output",
        finding="the server discarded the model's output in {share}",
        fix="Check that the server's tool-call parser fits this model.",
        attribute=_who_swallowed,
    ),
    Flag(
        name=FlagName.LENGTH_MASKED,
        meaning="The token limit was reached, but the finish reason hides it.",
        check=length_masked,
        blame=Blame.STACK,
        severity=80,
        explains="always",
        reason="the token limit was reached and the server did not say so",
        finding="the token limit was reached and the server did not say so in {share}",
        fix="Raise `max_tokens`, and do not rely on this server's finish reason to show a cut.",
        advice="review",
        attribute=_who_masked,
    ),
    Flag(
        name=FlagName.STREAM_MISMATCH,
        meaning="The request fails when it is streamed, and gives a valid call when not.",
        check=None,
        blame=Blame.STACK,
        severity=76,
        explains="always",
        reason="the server loses the call only when it streams",
        finding="the server lost the call only when streaming in {share}",
        fix="Do not stream requests that offer tools, or upgrade the server.",
    ),
    Flag(
        name=FlagName.CONSTRAINT_IGNORED,
        meaning="A reply on a constrained channel is not even a JSON object.",
        check=constraint_ignored,
        blame=Blame.STACK,
        severity=73,
        explains="always",
        reason="the server ignored the channel's JSON Schema",
        finding="the server ignored the channel's constraint in {share}",
        fix="Use Chat Completions with this server, or the `text` channel.",
    ),
    Flag(
        name=FlagName.GRAMMAR_FORCED,
        meaning="The stack's grammar replaced the model's tool or value. Seen only with `top_logprobs`.",
        check=grammar_forced,
        blame=Blame.STACK,
        severity=70,
        explains="always",
        reason="the server's grammar replaced what the model chose",
        finding="the server's grammar replaced the model's tool or value in {share}",
        fix="The call is valid, but not what the model meant. Check that it has the tool and the range of"
        " values that it needs.",
        advice="review",
    ),
    Flag(
        name=FlagName.CALL_IN_REASONING,
        meaning="The reasoning parser took the call.",
        check=call_in_reasoning,
        blame=Blame.STACK,
        severity=67,
        explains="always",
        reason="the server's reasoning parser took the model's call",
        finding="the reasoning parser took the call in {share}",
        fix="Check that the server's reasoning parser fits this model.",
    ),
    Flag(
        name=FlagName.TOOL_CHOICE_IGNORED,
        meaning="The reply contradicts `tool_choice`.",
        check=tool_choice_ignored,
        blame=Blame.STACK,
        severity=40,
        explains="always",
        reason="the server ignored the request's tool choice",
        finding="the server ignored tool_choice in {share}",
        fix="Do not rely on `tool_choice` with this server. Offer only the tools that may be called.",
    ),
    Flag(
        name=FlagName.PARALLEL_IGNORED,
        meaning="Several calls came although that was turned off.",
        check=parallel_ignored,
        blame=Blame.STACK,
        severity=30,
        reason="the server ignored a field of the request",
        finding="the server sent several calls although that was turned off in {share}",
        fix="Let the harness run only the first call.",
    ),
    Flag(
        name=FlagName.N_IGNORED,
        meaning="Fewer choices came than `n` asked for.",
        check=n_ignored,
        blame=Blame.STACK,
        severity=28,
        reason="the server ignored a field of the request",
        finding="the server ignored n in {share}",
        fix="Send separate requests.",
    ),
    Flag(
        name=FlagName.IRREGULAR_CALL,
        meaning="A valid call that breaks clients: no id, a reused id or index, or arguments as an object.",
        check=irregular_call,
        blame=Blame.STACK,
        severity=25,
        reason="the server sent a call in a form that breaks clients",
        finding="a call came in a form that breaks clients in {share}",
        fix="Upgrade the server, or use a client that tolerates this.",
    ),
)
