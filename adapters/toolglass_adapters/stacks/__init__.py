"""Serving stacks: how to recognise them, what their errors mean, and how to mend them.

A new stack is a module here and a line in `STACKS`.
"""

import re
from dataclasses import dataclass

from toolglass_adapters.model.exchange import Headers
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.stacks.base import Blame, Signature, Stack
from toolglass_adapters.stacks.generic import GENERIC
from toolglass_adapters.stacks.hosted import GROQ, LM_STUDIO, OPENAI, OPENROUTER
from toolglass_adapters.stacks.llamacpp import LLAMACPP
from toolglass_adapters.stacks.ollama import OLLAMA
from toolglass_adapters.stacks.sglang import SGLANG
from toolglass_adapters.stacks.vllm import VLLM

__all__ = ["BY_NAME", "KNOWN_ERRORS", "STACKS", "Blame", "KnownError", "Stack", "known_error", "recognise"]

STACKS = (OLLAMA, LLAMACPP, VLLM, SGLANG, LM_STUDIO, OPENROUTER, GROQ, OPENAI)
BY_NAME = {stack.name: stack for stack in STACKS}

_MESSAGE_HEAD = 2000  # the rest is quoted output or a stack trace


@dataclass(frozen=True, slots=True)
class KnownError:
    stack: Stack
    signature: Signature

    @property
    def name(self) -> str:
        return f"{self.stack.name}:{self.signature.name}"


_ALL = [KnownError(stack, signature) for stack in (*STACKS, GENERIC) for signature in stack.signatures]
KNOWN_ERRORS = {known.name: known for known in _ALL}


def recognise(headers: Headers, reply: Reply) -> tuple[str | None, str | None]:
    """The stack's name and version, as far as a reply shows them."""
    for stack in STACKS:
        version = stack.recognise(headers, reply)
        if version is not None:
            return stack.name, version or None
    return None, None


def known_error(message: str, status: int, request: Request) -> KnownError | None:
    """What an error message means. Every stack's are tried, since gateways pass on those of others.

    The match that starts first wins, because a message can go on to quote the model's output.
    """
    met = {
        None: True,
        "server_fault": not 400 <= status < 500,
        "broken_call": any(call.arguments is None for earlier in request.messages for call in earlier.calls),
        "earlier_calls": any(earlier.calls for earlier in request.messages),
    }
    head = message[:_MESSAGE_HEAD]
    matches = [
        (known.stack is GENERIC, found.start(), position)
        for position, known in enumerate(_ALL)
        if met[known.signature.needs] and (found := re.search(known.signature.pattern, head))
    ]
    return _ALL[min(matches)[2]] if matches else None
