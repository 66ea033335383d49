"""What vLLM's error messages mean."""

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.stacks.base import Signature

SIGNATURES = (
    Signature(
        "harmony_parser",
        Outcome.SERVER_PARSE_FAILURE,
        r"unexpected tokens remaining in message header|while expecting start token|^Unknown role: ",
        "its Harmony parser could not read the model's output",
        fix="Upgrade vLLM: its gpt-oss parser is strict, and has been made more tolerant over time.",
        identifies=False,
    ),
    Signature(
        "no_parser",
        Outcome.GATED,
        r"requires --enable-auto-tool-choice|requires --tool-call-parser",
        "it was started without a tool-call parser",
        Blame.STACK,
        "Start vLLM with `--enable-auto-tool-choice --tool-call-parser NAME`, naming the parser for "
        "this model's family. `vllm serve --help=tool-call-parser` lists the names.",
    ),
    Signature(
        "no_template",
        Outcome.REJECTED,
        r"default chat template is no longer allowed",
        "the model has no chat template",
        Blame.STACK,
        "Serve the model's instruction-tuned variant, or start vLLM with `--chat-template FILE`.",
    ),
    Signature(
        "context",
        Outcome.REJECTED,
        r"maximum context length is \d+ tokens(?! on this server)|is longer than the maximum model length"
        r"|max_tokens must be at least 1, got -\d"
        r"|exceeds the max_model_len|exceeds model's maximum context length"
        r"|_tokens=\d+ cannot be greater than max_(?:model_len|total_tokens)",
        "the prompt and `max_tokens` together do not fit the context",
        fix="Shorten the history or lower `max_tokens`, or start vLLM with a larger `--max-model-len`.",
        identifies=False,
    ),
    Signature(
        "unknown_choice",
        Outcome.REJECTED,
        r"specified in `tool_choice` does not match any|Tool '[^']{1,200}' has not been passed in `tools`",
        "`tool_choice` names a tool that was not offered",
        Blame.HARNESS,
        "Add that tool to `tools`, or set `tool_choice` to `auto`.",
    ),
    Signature(
        "choice_without_tools",
        Outcome.REJECTED,
        r"When using `tool_choice`, `tools` must be set|tool_choice requires a function call, but tools",
        "`tool_choice` is set, and there is no tool to call",
        Blame.HARNESS,
        "Leave `tool_choice` out of a request that has no `tools`.",
    ),
    Signature(
        "two_constraints",
        Outcome.REJECTED,
        r"either use (?:constraints for structured outputs|guided decoding) or tools",
        "it forces a tool and also constrains the output",
        Blame.HARNESS,
        "Leave out `structured_outputs`, or set `tool_choice` to `auto`.",
    ),
    Signature(
        "grammar",
        Outcome.REJECTED,
        r"JSON schema contains features not supported by xgrammar|Failed to transform json schema into a",
        "it could not turn a schema into a grammar",
        fix="Simplify the schema, or start vLLM with `--structured-outputs-config.backend guidance`.",
    ),
    Signature(
        "no_store",
        Outcome.REJECTED,
        r"vLLM engine does not support `store=True`",
        "it was started without a store for responses",
        Blame.STACK,
        "Start vLLM with `VLLM_ENABLE_RESPONSES_API_STORE=1` in its environment.",
    ),
    Signature(
        "engine_died",
        Outcome.SERVER_ERROR,
        r"EngineCore encountered an issue|EngineDeadError",
        "its engine stopped",
        Blame.STACK,
        "Read vLLM's log for the engine's stack trace.",
    ),
)
