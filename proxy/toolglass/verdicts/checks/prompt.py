"""Faults that an outcome hides. A check gives its evidence, None if all is well, or `UNCHECKED`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from toolglass.verdicts import prompt_size
from toolglass.verdicts.checks import reply as behaviour_flags
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.turn import Call, Request

UNCHECKED: Final = "unchecked"
"""The wire does not say. No flag is then no proof of health, and reports count these."""

_COUNTED_UP_TO = 8000  # characters; past this, words are counted only when the tokens look few


@dataclass(frozen=True, slots=True)
class Flag:
    name: str
    meaning: str
    check: Callable[[Facts, str], str | None]


def _shows_the_tools_were_seen(call: Call, request: Request) -> bool:
    """The stack parsed it as an offered tool, or the model had nowhere else to get the name."""
    if call.name not in request.tools:
        return False
    earlier = (message.text + " ".join(made.name for made in message.calls) for message in request.messages)
    return call.source == "native" or not any(call.name in text for text in earlier)


def _tools_dropped(facts: Facts, outcome: str) -> str | None:
    request, tokens = facts.sent, facts.reply.prompt_tokens
    if outcome not in FINISHED or not request.tools or request.choice == "none" or request.previous_id:
        return None
    if any(_shows_the_tools_were_seen(checked.call, request) for checked in facts.calls):
        return None
    if not tokens or all(tool.freeform for tool in request.tools.values()):
        return UNCHECKED
    messages = prompt_size.messages_at_least(request.messages)
    tools = prompt_size.tools_at_least(request.tools.values())
    if tokens >= messages + tools:
        return None if tokens > prompt_size.messages_at_most(request.messages) else UNCHECKED
    # Too few tokens also come of a cut prompt, and of a count that leaves out the cached part.
    spoken = [message for message in request.messages if message.role in ("system", "user")]
    if tokens < 0.8 * prompt_size.messages_at_least(spoken) or prompt_size.at_context_limit(tokens):
        return UNCHECKED
    if facts.stack and facts.stack.cuts_prompts:
        kept = [message for message in spoken if message.role == "system"] + request.messages[-1:]
        if tokens >= prompt_size.messages_at_least(kept) + tools:
            return UNCHECKED
    return f"the prompt had {tokens} tokens, and the messages and tools need at least {messages + tools}"


def _prompt_truncated(facts: Facts, outcome: str) -> str | None:
    messages, tokens = facts.sent.messages, facts.reply.prompt_tokens
    if outcome not in FINISHED:
        return None
    if not tokens:
        return UNCHECKED
    size, at_limit = sum([len(message.text) for message in messages]), prompt_size.at_context_limit(tokens)
    if tokens >= size or (size > _COUNTED_UP_TO and tokens * 6 > size and not at_limit):
        return None
    floor = prompt_size.messages_at_least(messages)
    if tokens >= 0.95 * floor:
        return None
    # A count that leaves out the cached part is small too, so the count alone is not enough.
    if at_limit or (facts.stack and facts.stack.cuts_prompts and tokens >= 128):
        return f"the prompt had {tokens} tokens, and the messages need at least {floor}"
    return UNCHECKED


def _output_swallowed(facts: Facts, outcome: str) -> str | None:
    reply = facts.reply
    if outcome not in ("empty", "truncated", "server_parse_failure") or facts.error is not None:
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


def _length_masked(facts: Facts, outcome: str) -> str | None:
    reply, limit = facts.reply, facts.sent.max_tokens
    if outcome not in FINISHED or not limit or reply.finish == "length":
        return None
    if reply.completion_tokens is None or reply.choices > 1:  # stacks differ on what they sum over choices
        return UNCHECKED
    if reply.completion_tokens != limit:
        return None
    return f"all {limit} allowed tokens were used, but the finish reason is {reply.finish_reason!r}"


FLAGS = (
    Flag(
        "tools_dropped",
        "The prompt has too few tokens to hold the tools, or is seen without them.",
        _tools_dropped,
    ),
    Flag("output_swallowed", "More than two tokens were generated and nothing came back.", _output_swallowed),
    Flag("length_masked", "The token limit was reached, but the finish reason hides it.", _length_masked),
    Flag(
        "prompt_truncated",
        "The prompt has too few tokens to hold the messages, or is seen without some.",
        _prompt_truncated,
    ),
    Flag("tool_choice_ignored", "The reply contradicts `tool_choice`.", behaviour_flags.tool_choice_ignored),
    Flag(
        "parallel_ignored",
        "Several calls came although that was turned off.",
        behaviour_flags.parallel_ignored,
    ),
    Flag(
        "constraint_ignored",
        "A reply on a constrained channel is not even a JSON object.",
        behaviour_flags.constraint_ignored,
    ),
    Flag("n_ignored", "Fewer choices came than `n` asked for.", behaviour_flags.n_ignored),
    Flag(
        "broken_history",
        "The stack choked on an earlier call in the request.",
        behaviour_flags.broken_history,
    ),
    Flag("call_in_reasoning", "The reasoning parser took the call.", behaviour_flags.call_in_reasoning),
    Flag(
        "irregular_call",
        "A valid call that breaks clients: no id, a reused id or index, or arguments as an object.",
        behaviour_flags.irregular_call,
    ),
    Flag(
        "grammar_forced",
        "The stack's grammar replaced the model's tool or value. Seen only with `top_logprobs`.",
        behaviour_flags.grammar_forced,
    ),
    Flag(
        "repeated_call",
        "A call is made a third time in a row, after the same result twice.",
        behaviour_flags.repeated_call,
    ),
)
EXPLAINED_FLAGS = {
    "schema_stripped": "The rendered prompt lacks keywords or parameters of a schema.",
    "stream_mismatch": "At temperature 0 the request fails when streamed, and gives a valid call when not.",
}
"""The wire never shows these. `explain` and `doctor` find them."""
_WITHOUT_THE_WIRE = tuple(flag for flag in FLAGS if flag.name == "repeated_call")


def flags_of(facts: Facts, outcome: str) -> tuple[dict[str, str], list[str]]:
    """The raised flags with their evidence, and the names of the checks that could not be made."""
    raised: dict[str, str] = {}
    unchecked: list[str] = []
    for flag in _WITHOUT_THE_WIRE if facts.exchange.reconstructed else FLAGS:
        detail = flag.check(facts, outcome)
        if detail is UNCHECKED:
            unchecked.append(flag.name)
        elif detail:
            raised[flag.name] = detail
    if facts.exchange.reconstructed and not facts.calls:
        unchecked.append("tools_dropped")
    if not all(checked.schema_checked for checked in facts.calls):
        unchecked.append("invalid_arguments")
    return raised, unchecked


FLAG_NAMES = (*(flag.name for flag in FLAGS), *EXPLAINED_FLAGS)
