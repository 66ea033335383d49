"""Bounds on how many tokens a request must take, without knowing the tokenizer or the template.

Tokenizers split text at words and punctuation before they merge anything, so counting those pieces gives
a floor. Every figure leans the way that accuses nobody.
"""

import re
from collections.abc import Iterable

from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.model.turn import Message, Request, Tool
from toolglass_adapters.wire.jsonio import JsonObject, as_object, dumps

# A run of letters (six at most in scripts that have no spaces), of digits, or of free-standing marks.
_PIECE = re.compile(r"[A-Za-z][A-Za-z']*+|[^\W\d_]{1,6}+|\d{1,3}+|[^\w\s]++(?![^\W\d])")
_NEAR = 8  # a cut may keep a few tokens free
_PER_MESSAGE = 3
_TOOL_LIST = 16  # the tersest known template spends this much on introducing its tools
_PER_TOOL = 8
_PER_PARAMETER = 3
_PER_PART = 10  # a message's or a tool's usual markup
_AROUND_A_TOOL = 35  # as most templates write it, in JSON
_MARKUP_CHARACTERS = 60
_TOKENS_PER_PIECE = 1.15
_TEMPLATE_AT_MOST = 120  # a default system prompt, a date and the like


def text_at_least(text: str) -> int:
    return len(_PIECE.findall(text))


def _kept_text(message: Message) -> str:
    """The part of a message that any template keeps. Templates drop the reasoning of earlier turns."""
    return without_reasoning(message.text) if message.role == "assistant" else message.text


def messages_at_least(messages: Iterable[Message]) -> int:
    return sum(_PER_MESSAGE + text_at_least(_kept_text(message)) for message in messages)


def messages_at_most(messages: Iterable[Message]) -> int:
    texts = (message.text + "".join(call.name + call.raw for call in message.calls) for message in messages)
    return _TEMPLATE_AT_MOST + sum(12 + len(text.encode(errors="replace")) // 2 for text in texts)


def _parameters_at_least(schema: JsonObject) -> int:
    """The fewest tokens that a schema takes.

    Top-level names and descriptions only, since templates may leave out everything deeper.
    """
    return sum(
        _PER_PARAMETER + text_at_least(f"{name} {as_object(spec).get('description', '')}") + 1
        for name, spec in as_object(schema.get("properties")).items()
    )


def in_prompt(tools: Iterable[Tool]) -> list[Tool]:
    """Those whose definitions every stack must put into the prompt."""
    return [tool for tool in tools if not (tool.freeform or tool.deferred)]


def tools_at_least(tools: Iterable[Tool]) -> int:
    return _TOOL_LIST + sum(
        _PER_TOOL + text_at_least(f"{tool.name} {tool.description}") + _parameters_at_least(tool.schema or {})
        for tool in in_prompt(tools)
    )


def request_at_least(request: Request) -> int:
    has_tools = request.choice != "none" and in_prompt(request.tools.values())
    return messages_at_least(request.messages) + (tools_at_least(request.tools.values()) if has_tools else 0)


def _tool_text(tool: Tool) -> str:
    return f"{tool.name} {tool.description} {dumps(tool.schema).decode()}"


def _texts(request: Request) -> list[str]:
    said = [_kept_text(one) + "".join(call.raw for call in one.calls) for one in request.messages]
    tools = (tool for tool in request.tools.values() if not tool.deferred)
    return said + list(map(_tool_text, tools))


def characters(request: Request) -> int:
    """About as many as its prompt has."""
    reasoning = sum(len(message.reasoning) for message in request.messages)
    return reasoning + sum(
        _MARKUP_CHARACTERS + len(text.encode(errors="replace")) for text in _texts(request)
    )


def request_about(request: Request) -> int:
    """A likely size, for advice. It is no bound, so no blame rests on it alone."""
    pieces = sum(_PER_PART + text_at_least(text) for text in _texts(request))
    return max(round(pieces * _TOKENS_PER_PIECE), request_at_least(request))


def tool_about(tool: Tool) -> int:
    return round((_AROUND_A_TOOL + text_at_least(_tool_text(tool))) * _TOKENS_PER_PIECE)


def context_near(tokens: int, stated: int | None = None) -> int | None:
    """The context at which a cut leaves this count: the stated one, a power of two, or a round size."""
    nearest = stated or 1 << max(0, round(tokens * 1.4).bit_length() - 1)
    if nearest >= 256 and abs(tokens - nearest) <= _NEAR:
        return nearest
    return next(
        (size for size in (tokens, tokens + 1) if size >= 1000 and not (size % 1024 and size % 1000)), None
    )


def at_context_limit(tokens: int, stated: int | None = None) -> bool:
    return context_near(tokens, stated) is not None
