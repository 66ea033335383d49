"""SGLang, from its source and bug reports."""

from toolglass_adapters.model.exchange import Headers
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import Signature, Stack, VersionEndpoint, choice_has

_UNKNOWN_TOOLS = (
    "SGLang drops calls that name an unknown tool or do not parse. Set `SGLANG_FORWARD_UNKNOWN_TOOLS=true`, "
    "and check that `--tool-call-parser` fits the model."
)


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    return "" if choice_has(reply, "matched_stop") else None


SGLANG = Stack(
    name="sglang",
    title="SGLang",
    recognise=_recognise,
    parser_flags="--tool-call-parser {}",
    version_endpoints=(
        VersionEndpoint("/server_info", "version"),
        VersionEndpoint("/get_server_info", "version"),
    ),
    signatures=(
        Signature(
            "context",
            "rejected",
            r"is longer than the model's context length|max_completion_tokens is too large",
            "the prompt and the token limit do not fit the context",
            fix="Lower the token limit, or start SGLang with a larger `--context-length`.",
        ),
        Signature(
            "schema",
            "rejected",
            r"function has invalid 'parameters' schema",
            "a tool's parameters are not a valid JSON Schema",
            "harness",
            "Correct the schema that the message names.",
        ),
        Signature(
            "unknown_choice",
            "rejected",
            r"not found in tools list",
            "`tool_choice` names a tool that was not offered",
            "harness",
        ),
    ),
    fixes={
        "call_in_reasoning": "Check that `--reasoning-parser` fits this model, or start SGLang without it.",
        "prompt_truncated": "Start SGLang without `--allow-auto-truncate`, and with "
        "a larger `--context-length`.",
        "tools_dropped": "Start SGLang with `--chat-template FILE`, using a template with tool support.",
        "server_parse_failure": _UNKNOWN_TOOLS,
        "output_swallowed": _UNKNOWN_TOOLS,
    },
)
