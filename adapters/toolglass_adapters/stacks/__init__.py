"""Serving stacks: how to recognise them, what their errors mean, and how to mend them.

A new stack is a module here, and its name where the built-in ones are registered.
"""

import re
from dataclasses import dataclass

from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.stacks.base import Signature, Stack
from toolglass_adapters.stacks.generic import GENERIC
from toolglass_adapters.stacks.hosted import GROQ, OPENAI, OPENROUTER
from toolglass_adapters.stacks.litellm import LITELLM
from toolglass_adapters.stacks.llama_swap import LLAMA_SWAP
from toolglass_adapters.stacks.llamacpp import LLAMACPP
from toolglass_adapters.stacks.lmstudio import LM_STUDIO
from toolglass_adapters.stacks.mlx_lm import MLX_LM
from toolglass_adapters.stacks.ollama import OLLAMA
from toolglass_adapters.stacks.sglang import SGLANG
from toolglass_adapters.stacks.vllm import VLLM
from toolglass_adapters.wire.headers import Headers

__all__ = [
    "BY_NAME",
    "GENERIC",
    "KNOWN_ERRORS",
    "STACKS",
    "KnownError",
    "Stack",
    "as_said_by",
    "known_error",
    "recognise",
    "register",
    "stack_at",
    "token_keys",
    "untagged",
]

STACKS: list[Stack] = []
BY_NAME: dict[str, Stack] = {}

_MESSAGE_HEAD = 2000  # the rest is quoted output or a stack trace


@dataclass(frozen=True, slots=True)
class KnownError:
    """A signature, with the stack that it comes from."""

    stack: Stack
    signature: Signature

    @property
    def name(self) -> str:
        return f"{self.stack.name}:{self.signature.name}"

    @property
    def is_about_the_context(self) -> bool:
        """Whether it says that a prompt does not fit."""
        return self.signature.name.endswith("context")


KNOWN_ERRORS: dict[str, KnownError] = {}


def _learn_errors(stack: Stack) -> None:
    errors = (KnownError(stack, signature) for signature in stack.signatures)
    KNOWN_ERRORS.update({known.name: known for known in errors})


def register(stack: Stack) -> None:
    """Adds a stack. Those added earlier are asked first whether a reply is theirs."""
    STACKS.append(stack)
    BY_NAME[stack.name] = stack
    _learn_errors(stack)


_SERVERS = OLLAMA, LLAMACPP, VLLM, SGLANG, LM_STUDIO, MLX_LM, LLAMA_SWAP
for _built_in in (*_SERVERS, OPENROUTER, GROQ, OPENAI, LITELLM):
    register(_built_in)
_learn_errors(GENERIC)


def stack_at(name: str | None, version: str | None) -> Stack | None:
    """The stack of that name, as it is in that version."""
    stack = BY_NAME.get(name or "")
    return stack.at(version) if stack else None


def untagged(model: str) -> str:
    """A model's name without the tag that a stack adds by itself."""
    for stack in STACKS:
        model = model.removesuffix(stack.implied_tag)
    return model


def token_keys() -> set[str]:
    """The keys under which any stack spells text out again."""
    return {key for stack in (*STACKS, GENERIC) for key in stack.token_keys}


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
        "request_fault": 400 <= status < 500,
        "broken_call": any(call.arguments is None for earlier in request.messages for call in earlier.calls),
        "earlier_calls": any(earlier.calls for earlier in request.messages),
    }
    head = message[:_MESSAGE_HEAD]
    matches = [
        (known.stack is GENERIC, found.start(), position, known)
        for position, known in enumerate(KNOWN_ERRORS.values())
        if met[known.signature.needs] and (found := re.search(known.signature.pattern, head))
    ]
    return min(matches)[3] if matches else None


def as_said_by(stack: Stack | None, known: KnownError) -> KnownError:
    """A stack's own error of the same name, for one that it passes on from the stack that it runs."""
    if stack is None or stack.runs != known.stack.name:
        return known
    return KNOWN_ERRORS.get(f"{stack.name}:{known.signature.name}", known)
