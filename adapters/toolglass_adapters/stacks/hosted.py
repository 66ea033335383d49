"""Servers of which only the error shapes are known, from their docs and bug reports."""

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.stacks.base import Signature, Stack
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import as_text

OPENROUTER = Stack(
    name="openrouter",
    title="OpenRouter",
    recognise=lambda _headers, reply: (
        "" if "provider" in reply.envelope and as_text(reply.envelope.get("id")).startswith("gen-") else None
    ),
    counts_whole_prompt=False,
    formats_allow_calls=True,
    signatures=(
        Signature(
            "no_provider",
            Outcome.GATED,
            r"No endpoints found that support tool use",
            "none of the model's providers supports tools",
            Blame.STACK,
            "Choose a model with a provider that supports tools, or loosen the provider routing.",
        ),
    ),
)

GROQ = Stack(
    name="groq",
    title="Groq",
    recognise=lambda _headers, reply: "" if "x_groq" in reply.envelope else None,
    counts_whole_prompt=False,
    signatures=(
        Signature(
            "tool_use_failed",
            Outcome.SERVER_PARSE_FAILURE,
            r"\[tool_use_failed\]|Failed to call a function\.",
            "it could not read or validate the model's call",
            fix="The error's `failed_generation` holds what the model wrote.",
        ),
    ),
)

OPENAI = Stack(
    name="openai",
    title="OpenAI",
    recognise=lambda headers, _reply: "" if header(headers, "openai-version") else None,
    counts_whole_prompt=False,
    formats_allow_calls=True,
    signatures=(
        Signature(
            "schema",
            Outcome.REJECTED,
            r"\[invalid_function_parameters\]",
            "a tool's parameters are not a schema that it accepts",
            Blame.HARNESS,
            "Correct the schema that the message names.",
        ),
    ),
)
