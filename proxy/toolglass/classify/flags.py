"""Faults that an outcome hides. A check gives its evidence, None if all is well, or `UNCHECKED`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from toolglass.classify import prompt_size
from toolglass.classify.evidence import Evidence
from toolglass.classify.outcomes import PRODUCED
from toolglass_adapters.turn import Call, Request

UNCHECKED: Final = "unchecked"
"""The wire does not say. No flag is then no proof of health, and reports count these."""

_FINISHED = PRODUCED | {"empty"}


@dataclass(frozen=True, slots=True)
class Flag:
    name: str
    meaning: str
    check: Callable[[Evidence, str], str | None]


def _shows_the_tools_were_seen(call: Call, request: Request) -> bool:
    """The stack parsed it as an offered tool, or the model had nowhere else to get the name."""
    if call.name not in request.tools:
        return False
    earlier = (message.text + " ".join(made.name for made in message.calls) for message in request.messages)
    return call.source == "native" or not any(call.name in text for text in earlier)


def _tools_dropped(evidence: Evidence, outcome: str) -> str | None:
    request, tokens = evidence.sent, evidence.reply.prompt_tokens
    if outcome not in _FINISHED or not request.tools or request.choice == "none":
        return None
    if any(_shows_the_tools_were_seen(checked.call, request) for checked in evidence.calls):
        return None
    if not tokens:
        return UNCHECKED
    messages = prompt_size.messages_at_least(request.messages)
    tools = prompt_size.tools_at_least(request.tools.values())
    if tokens >= messages + tools:
        return None if tokens > prompt_size.messages_at_most(request.messages) else UNCHECKED
    # Too few tokens also come of a cut prompt, and of a count that leaves out the cached part.
    spoken = [message for message in request.messages if message.role in ("system", "user")]
    if tokens < 0.8 * prompt_size.messages_at_least(spoken) or prompt_size.at_context_limit(tokens):
        return UNCHECKED
    if evidence.stack and evidence.stack.cuts_prompts:
        kept = [message for message in spoken if message.role == "system"] + request.messages[-1:]
        if tokens >= prompt_size.messages_at_least(kept) + tools:
            return UNCHECKED
    return f"the prompt had {tokens} tokens, and the messages and tools need at least {messages + tools}"


def _output_swallowed(evidence: Evidence, outcome: str) -> str | None:
    reply = evidence.reply
    if outcome not in ("empty", "truncated", "server_parse_failure") or evidence.error is not None:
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


def _length_masked(evidence: Evidence, outcome: str) -> str | None:
    reply, limit = evidence.reply, evidence.sent.max_tokens
    if outcome not in _FINISHED or not limit or reply.finish == "length":
        return None
    if reply.completion_tokens is None or reply.choices > 1:  # stacks differ on what they sum over choices
        return UNCHECKED
    if reply.completion_tokens != limit:
        return None
    return f"all {limit} allowed tokens were used, but the finish reason is {reply.finish_reason!r}"


FLAGS = (
    Flag("tools_dropped", "The prompt has too few tokens to hold the tools.", _tools_dropped),
    Flag("output_swallowed", "More than two tokens were generated and nothing came back.", _output_swallowed),
    Flag("length_masked", "The token limit was reached, but the finish reason hides it.", _length_masked),
)


def flags_of(evidence: Evidence, outcome: str) -> tuple[dict[str, str], list[str]]:
    """The raised flags with their evidence, and the names of the checks that could not be made."""
    raised: dict[str, str] = {}
    unchecked: list[str] = []
    for flag in FLAGS:
        detail = flag.check(evidence, outcome)
        if detail is UNCHECKED:
            unchecked.append(flag.name)
        elif detail:
            raised[flag.name] = detail
    if not all(checked.schema_checked for checked in evidence.calls):
        unchecked.append("invalid_arguments")
    return raised, unchecked
