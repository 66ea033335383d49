"""Puts numbers into the fix for a prompt that does not fit."""

from toolglass.verdicts import prompt_size
from toolglass.verdicts.facts import Facts
from toolglass_adapters.stacks.overflow import Sizes, sizes_in
from toolglass_adapters.wire.jsonio import as_object

_ROOM_FOR_THE_REPLY = 1024
_MARGIN = 1.5  # for an estimate: too small a context would be cut again, in silence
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
        # A stack that drops old messages first counts only the rest.
        is_partial = facts.stack and facts.stack.cuts_prompts and _likely_size(facts) > (stated.needed or 0)
        return Sizes(None if is_partial else stated.needed or counted, stated.context)
    near = prompt_size.context_near(facts.reply.prompt_tokens or 0)
    return Sizes(
        counted, facts.context or (near and near * (2 if facts.stack and facts.stack.cuts_to_half else 1))
    )


def _likely_size(facts: Facts) -> int:
    """A tokenizer that spends more than is usual shows in the part of the prompt that it did count."""
    prompt, tokens = facts.observed("prompt"), facts.reply.prompt_tokens
    usual = prompt_size.request_about(facts.sent)
    if not (prompt and tokens) or prompt_size.at_context_limit(tokens, facts.cut_size):
        return usual
    return max(usual, round(prompt_size.characters(facts.sent) * tokens / len(prompt.text)))


def _rounded(tokens: int) -> int:
    return round(tokens, 2 - len(str(tokens)))


def _allow(tokens: int) -> str:
    return f"allow {1 << (tokens + _ROOM_FOR_THE_REPLY).bit_length()} or more."


def size_advice(facts: Facts) -> str:
    """How large the request is, and how large a context would hold it. Empty if that is not known."""
    needed, context = _sizes(facts)
    size = needed or _likely_size(facts)
    if size <= (context or facts.reply.prompt_tokens or 256):
        return f"The context is {context:,} tokens." if context else ""
    need = f"This needs {size:,} tokens" if needed else f"This needs about {_rounded(size):,} tokens"
    if context:
        need += f", and the context is {context:,}"
    elif facts.reply.prompt_tokens:
        need += f", and only {facts.reply.prompt_tokens:,} reached the model"
    if facts.known_error and facts.known_error.signature.name == "model_context":
        return f"{need}."
    return f"{need}: {_allow(round(size * (1 if needed else _MARGIN)))}"


def advice_for(tokens: int) -> str:
    """For prompts that have been counted whole."""
    return f"The longest prompt had {tokens:,} tokens: {_allow(tokens)}"
