"""Flags for a prompt that lacks part of the request."""

from toolglass.verdicts import prompt_size
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.records import UNCHECKED, Flag, Unchecked
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Call, Request

RENDER_HISTORY = (
    "Serve the model with a chat template that renders every role and earlier calls, or use "
    "the `text` channel, which writes calls and results as plain messages."
)
"""The fix for a template that leaves a kind of message out."""
_COUNTED_UP_TO = 8000  # characters; past this, words are counted only when the tokens look few


def _shows_the_tools_were_seen(call: Call, request: Request) -> bool:
    """The stack parsed it as an offered tool, or the model had nowhere else to get the name."""
    if call.name not in request.tools:
        return False
    earlier = (message.text + " ".join(made.name for made in message.calls) for message in request.messages)
    return call.source == "native" or not any(call.name in text for text in earlier)


def tools_dropped(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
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


def prompt_truncated(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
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


RECORDS = (
    Flag(
        name=FlagName.TOOLS_DROPPED,
        meaning="The prompt has too few tokens to hold the tools, or is seen without them.",
        check=tools_dropped,
        blame=Blame.STACK,
        severity=97,
        explains="always",
        reason="the server left the tools out of the prompt",
        finding="the server left the tools out of the prompt in {share}",
        fix="Serve the model with a chat template that renders tools.",
        advice="stop",
        undefined_because="The model never saw them",
    ),
    Flag(
        name=FlagName.PROMPT_TRUNCATED,
        meaning="The prompt has too few tokens to hold the messages, or is seen without some.",
        check=prompt_truncated,
        blame=Blame.STACK,
        severity=79,
        explains="always",
        reason="the server shortened the prompt and did not say so",
        finding="the server silently shortened the prompt in {share}",
        fix="Raise the server's context size, or shorten the history.",
        advice="review",
    ),
    Flag(
        name=FlagName.SCHEMA_STRIPPED,
        meaning="The rendered prompt lacks keywords or parameters of a schema.",
        check=None,
        blame=Blame.STACK,
        severity=37,
        explains="never",
        own_finding=True,
        finding="the server left part of a schema out of the prompt in {share}",
        fix="Repeat the limits in each parameter's `description`, write out `$ref`s, or use the `hint` or"
        " `text` channel, which shows the model the whole schema.",
    ),
)
