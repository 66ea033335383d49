"""Servers of which only the error shapes are known, from their docs and bug reports."""

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.stacks.base import Signature, Stack
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import as_text

LM_STUDIO = Stack(
    name="lmstudio",
    title="LM Studio",
    signatures=(
        Signature(
            "named_choice",
            Outcome.REJECTED,
            r"Invalid tool_choice type: 'object'",
            "it takes no named `tool_choice`",
            Blame.STACK,
            'Send `tool_choice: "required"`, and offer only that tool.',
        ),
        Signature(
            "context",
            Outcome.REJECTED,
            r"Trying to keep the first \d+ tokens when context|tokens to keep from the initial prompt",
            "the prompt does not fit the context",
            fix="Load the model with a larger context length.",
        ),
        Signature(
            "wrong_path",
            Outcome.SERVER_ERROR,
            r"Unexpected endpoint or method",
            "it does not serve that path",
            Blame.HARNESS,
            "Check that the `base_url` ends in `/v1`.",
        ),
    ),
)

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
