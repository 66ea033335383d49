"""Flags for a prompt that lacks part of the request."""

from toolglass.channels.definition import Trait
from toolglass.util.text import clip, first_few, words_of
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
RENDER_SYSTEM = (
    "Serve the model with a chat template that renders that role, or have the harness send a `developer` "
    "message as `system`, and a `system` one as `user`."
)
_ONLY_FUNCTIONS = (
    "Offer each tool with the type `function`, outside any namespace: this server leaves out all others, "
    "whatever the chat template."
)
_A_TEMPLATE = 40  # tokens, with a short system prompt of its own
_SURE_SHARE = 0.8  # of the tools' floor; a count above it may be a terse template's
_COUNTED_UP_TO = 8000  # characters; past this, words are counted only when the tokens look few


def _shows_the_tools_were_seen(call: Call, request: Request) -> bool:
    """The stack parsed it as an offered tool, or the model had nowhere else to get the name."""
    if call.name not in request.tools:
        return False
    earlier = (message.text + " ".join(made.name for made in message.calls) for message in request.messages)
    return call.source == "native" or not any(call.name in text for text in earlier)


def _describes_a_tool(facts: Facts) -> bool:
    """Whether the reply has a name that is no plain word, and that only the list of tools has."""
    said = f"{facts.reply.content} {facts.reply.reasoning}"
    names = [
        one.name for one in facts.sent.tools.values() if one.name in said and len(words_of(one.name)) > 1
    ]
    earlier = (one.text + " ".join(call.name for call in one.calls) for one in facts.sent.messages)
    return (
        bool(names)
        and not facts.calls
        and any(name not in text for text in [" ".join(earlier)] for name in names)
    )


def tools_dropped(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
    request, tokens = facts.sent, facts.reply.prompt_tokens
    if outcome not in FINISHED or not request.tools or request.choice == "none" or request.is_partial:
        return None
    if any(_shows_the_tools_were_seen(checked.call, request) for checked in facts.calls):
        return None
    if _describes_a_tool(facts):
        return None
    if not tokens or not prompt_size.in_prompt(request.tools.values()):
        return UNCHECKED
    messages = prompt_size.messages_at_least(request.messages)
    tools = prompt_size.tools_at_least(request.tools.values())
    if tokens >= messages + tools:
        return None if tokens > prompt_size.messages_at_most(request.messages) else UNCHECKED
    # Too few tokens also come of a cut prompt, and of a count that leaves out the cached part.
    spoken = [message for message in request.messages if message.role in ("system", "user")]
    if tokens < 0.8 * prompt_size.messages_at_least(spoken) or prompt_size.at_context_limit(
        tokens, facts.cut_size
    ):
        return UNCHECKED
    if tokens >= messages + _SURE_SHARE * tools and tokens > _A_TEMPLATE + 2 * messages:
        return UNCHECKED  # it is near the floor, and more than the messages alone would take
    if not (facts.stack and facts.stack.counts_whole_prompt):
        # A host may count tools cheaply, and a model that has called them has seen them.
        has_called = any(call.name in request.tools for message in request.messages for call in message.calls)
        if has_called or tokens >= messages + tools / 2:
            return UNCHECKED
    if facts.stack and facts.stack.cuts_prompts:
        kept = [one for one in spoken if one.role == "system" and not one.is_developer] + request.messages[
            -1:
        ]
        if tokens >= prompt_size.messages_at_least(kept) + tools:
            return UNCHECKED
    return f"the prompt had {tokens} tokens, and the messages and tools need at least {messages + tools}"


def skipped_tools(facts: Facts) -> list[str]:
    if not (facts.stack and facts.protocol) or facts.has(Trait.RAW) or facts.is_converted:
        return []
    return facts.stack.skipped_tools(facts.protocol.name, facts.sent)


def never_shown(names: list[str]) -> str:
    some = first_few([clip(name, 80) for name in names], 3)
    return f"the model is never shown {f'{len(names)} tools: ' if len(names) > 3 else ''}{some}"


def tools_skipped(facts: Facts, outcome: Outcome) -> str | None:
    names = skipped_tools(facts) if outcome in FINISHED and facts.sent.choice != "none" else []
    if not names or any(call.name in names for call in facts.reply.calls):
        return None
    return never_shown(names)


def tools_left_out(facts: Facts, _outcome: Outcome) -> str | None:
    if not (facts.has(Trait.DROPS_TOOLS) or facts.has(Trait.RAW) or facts.is_converted):
        return None
    names = [clip(tool.name, 80) for tool in facts.request.tools.values() if tool.kind == "server"]
    return f"the channel left out {first_few(names, 3)}, which only the server can run" if names else None


def _who_dropped(facts: Facts, _outcome: Outcome) -> tuple[Blame, str | None] | None:
    if facts.sent.has_retired_tools:
        return (
            Blame.HARNESS,
            "Have the harness send `tools`: the server does not read the retired `functions`.",
        )
    return (Blame.STACK, _ONLY_FUNCTIONS) if skipped_tools(facts) else None


def _fills_the_context(facts: Facts, tokens: int) -> str | None:
    """A count at a context's very size is a cut if the request is clearly larger."""
    floor = prompt_size.request_at_least(facts.sent)
    if tokens < 0.95 * floor:
        return f"the prompt had {tokens} tokens, and the request needs at least {floor}"
    if (
        facts.stack
        and facts.stack.cuts_prompts
        and (about := prompt_size.request_about(facts.sent)) > 1.4 * tokens
    ):
        return f"the prompt had {tokens} tokens, and the request needs about {about}"
    return None


def prompt_truncated(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
    messages, tokens = facts.sent.messages, facts.reply.prompt_tokens
    if outcome not in FINISHED:
        return None
    if not tokens:
        return UNCHECKED
    if prompt_size.at_context_limit(tokens, facts.cut_size):
        return _fills_the_context(facts, tokens)
    size = sum([len(message.text) for message in messages])
    if tokens >= size or (size > _COUNTED_UP_TO and tokens * 6 > size):
        return None
    floor = prompt_size.messages_at_least(messages)
    if tokens >= 0.95 * floor:
        return None
    # A count that leaves out the cached part is small too, so the count alone is not enough.
    if facts.stack and facts.stack.cuts_prompts and tokens >= 128:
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
        attribute=_who_dropped,
    ),
    Flag(
        name=FlagName.TOOLS_SKIPPED,
        meaning="The server leaves out tools that are not plain functions, and such tools were offered.",
        check=tools_skipped,
        blame=Blame.STACK,
        severity=60,
        auto_repairs=True,
        explains="never",
        own_finding=True,
        reason="the server skips tools that are not plain functions",
        finding="the server skipped tools that are not plain functions in {share}",
        fix=_ONLY_FUNCTIONS,
    ),
    Flag(
        name=FlagName.TOOLS_LEFT_OUT,
        meaning="The channel left out tools that only the server can run, such as a web search.",
        check=tools_left_out,
        explains="never",
        severity=5,
    ),
    Flag(
        name=FlagName.PROMPT_TRUNCATED,
        meaning="The server leaves messages out of the prompt, or cuts it, and does not say so.",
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
        meaning="The prompt lacks keywords, descriptions or parameters of a schema.",
        check=None,
        blame=Blame.STACK,
        severity=37,
        auto_repairs=True,
        explains="never",
        own_finding=True,
        finding="the server left part of a schema out of the prompt in {share}",
        fix="Repeat the limits in each parameter's `description`, write out each `$ref`, and describe "
        "nested parameters in the tool's own `description`.",
    ),
    Flag(
        name=FlagName.PROMPT_ALTERED,
        meaning="A value in the history, or a part of a message, is missing or different in the prompt.",
        check=None,
        blame=Blame.STACK,
        severity=62,
        auto_repairs=True,
        explains="never",
        own_finding=True,
        reason="the server changed the history",
        finding="the server changed or left out part of the history in {share}",
        fix="Serve the model with a chat template that keeps every role and every part of a message. If a "
        "long integer is rounded, declare it a string in the tool's schema.",
        advice="review",
    ),
)
