"""SGLang, from its source and bug reports."""

from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import Parser, Signature, Stack, VersionEndpoint, VersionRange, choice_has
from toolglass_adapters.wire.headers import Headers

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
    parsers={
        "hermes": Parser("qwen25"),
        "qwen3_xml": Parser("qwen3_coder"),
        "glm": Parser("glm45", "GLM-4.7 needs `glm47`."),
        "llama3_json": Parser("llama3"),
        "pythonic": Parser("pythonic"),
        "lfm2": Parser("lfm2"),
        "mistral": Parser("mistral"),
        "mistral_v11": Parser("mistral"),
        "deepseek_v3": Parser("deepseekv3"),
        "deepseek_v31": Parser("deepseekv31"),
        "deepseek_dsml": Parser("deepseekv32", "V4 needs `deepseekv4`."),
        "kimi_k2": Parser("kimi_k2"),
        "kimi_k3": Parser("kimi_k3"),
        "harmony": Parser("gpt-oss"),
        "gemma4": Parser("gemma4"),
        "minimax": Parser("minimax-m2"),
        "invoke_xml": Parser("step3", "Muse needs `muse`."),
        "command_r": Parser("cohere_command4", "The original Command R has no parser."),
        "internlm": Parser("interns1"),
        "apertus": Parser("apertus2509"),
    },
    # The older names stop it from starting.
    versions=(
        VersionRange(
            since="1.0", parsers={"hermes": Parser("qwen"), "glm": Parser("glm", "GLM-4.7 needs `glm47`.")}
        ),
    ),
    version_endpoints=(
        VersionEndpoint("/server_info", "version"),
        VersionEndpoint("/get_server_info", "version"),
    ),
    signatures=(
        Signature(
            "context",
            Outcome.REJECTED,
            r"is longer than the model's context length|max_completion_tokens is too large",
            "the prompt and the token limit do not fit the context",
            fix="Lower the token limit, or start SGLang with a larger `--context-length`.",
        ),
        Signature(
            "schema",
            Outcome.REJECTED,
            r"function has invalid 'parameters' schema",
            "a tool's parameters are not a valid JSON Schema",
            Blame.HARNESS,
            "Correct the schema that the message names.",
        ),
        Signature(
            "unknown_choice",
            Outcome.REJECTED,
            r"not found in tools list",
            "`tool_choice` names a tool that was not offered",
            Blame.HARNESS,
        ),
    ),
    fixes={
        FlagName.CALL_IN_REASONING: (
            "Check that `--reasoning-parser` fits this model, or start SGLang without it."
        ),
        FlagName.PROMPT_TRUNCATED: "Start SGLang without `--allow-auto-truncate`, and with "
        "a larger `--context-length`.",
        FlagName.TOOLS_DROPPED: (
            "Start SGLang with `--chat-template FILE`, using a template with tool support."
        ),
        Outcome.SERVER_PARSE_FAILURE: _UNKNOWN_TOOLS,
        FlagName.OUTPUT_SWALLOWED: _UNKNOWN_TOOLS,
    },
)
