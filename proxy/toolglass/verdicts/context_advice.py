"""Puts numbers into the fix for a prompt that does not fit."""

from toolglass.verdicts import prompt_size
from toolglass.verdicts.facts import Facts
from toolglass_adapters.stacks.overflow import Sizes, sizes_in
from toolglass_adapters.wire.jsonio import as_object

_ROOM_FOR_THE_REPLY = 1024
_SIZE_KEYS = ("n_prompt_tokens", "n_ctx")
IN_THE_REQUEST = "Raise `options.num_ctx` in the harness: the request's own size overrides the server's."


def _sizes(facts: Facts) -> Sizes:
    prompt = facts.observed("prompt")
    counted = prompt.tokens if prompt else None
    if facts.error:
        fields = as_object(facts.reply.envelope.get("error"))
        stated = sizes_in(
            " ".join([facts.error, *(f"{key} {fields[key]}" for key in _SIZE_KEYS if key in fields)])
        )
        return Sizes(stated.needed or counted, stated.context)
    return Sizes(counted, prompt_size.context_near(facts.reply.prompt_tokens or 0, facts.sent.context_size))


def _rounded(tokens: int) -> int:
    return round(tokens, 2 - len(str(tokens)))


def size_advice(facts: Facts) -> str:
    """How large the request is, and how large a context would hold it. Empty if that is not known."""
    needed, context = _sizes(facts)
    size = needed or prompt_size.request_about(facts.sent)
    if size <= (context or facts.reply.prompt_tokens or 256):
        return f"The context is {context:,} tokens." if context else ""
    need = f"This needs {size:,} tokens" if needed else f"This needs about {_rounded(size):,} tokens"
    if context:
        need += f", and the context is {context:,}"
    elif facts.reply.prompt_tokens:
        need += f", and only {facts.reply.prompt_tokens:,} reached the model"
    if facts.known_error and facts.known_error.signature.name == "model_context":
        return f"{need}."
    return f"{need}: allow {1 << (size + _ROOM_FOR_THE_REPLY).bit_length()} or more."
