"""What SGLang's error messages mean."""

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.stacks.base import Signature

SIGNATURES = (
    Signature(
        "qwen4_parser",
        Outcome.SERVER_PARSE_FAILURE,
        r"(?:Malformed|Incomplete) Qwen4 tool call",
        "its Qwen4 parser could not read the model's call",
        fix="Have the harness ask again. If the model is not a Qwen4, start SGLang with "
        "`--tool-call-parser auto`.",
    ),
    Signature(
        "context",
        Outcome.REJECTED,
        r"is longer than the model's context length|max_completion_tokens is too large"
        r"|Requested token count exceeds the model's|Input length \(\d+ tokens\) exceeds the maximum allowed"
        r"|maximum context length is \d+ tokens on this server",
        "the prompt and the token limit do not fit the context",
        fix="Shorten the history or lower the token limit, or start SGLang with a larger `--context-length`.",
    ),
    Signature(
        "kv_memory",
        Outcome.REJECTED,
        r"Request prompt exceeds the KV memory budget",
        "the prompt does not fit its KV cache",
        fix="Shorten the history, or start SGLang with a larger `--mem-fraction-static`.",
    ),
    Signature(
        "schema",
        Outcome.REJECTED,
        r"function has invalid 'parameters' schema|function 'parameters' schema is too deeply nested",
        "a tool's parameters are not a valid JSON Schema",
        Blame.HARNESS,
        "Correct the schema that the message names.",
    ),
    Signature(
        "unknown_choice",
        Outcome.REJECTED,
        r"not found in tools list|Tool .{1,200} is not declared in tools",
        "`tool_choice` names a tool that was not offered",
        Blame.HARNESS,
        "Add that tool to `tools`, or set `tool_choice` to `auto`.",
    ),
    Signature(
        "choice_without_tools",
        Outcome.REJECTED,
        r"Tools cannot be empty if tool choice is set"
        r"|tool_choice=\"required\" (?:requires at least one tool with|needs a tool the model)",
        "`tool_choice` is set, and there is no tool to call",
        Blame.HARNESS,
        "Leave `tool_choice` out of a request that has no `tools`.",
    ),
    Signature(
        "repeated_tool",
        Outcome.REJECTED,
        r"Tool names must be unique across request and message tools",
        "two tools have one name",
        Blame.HARNESS,
        "Offer each tool once: in the request's `tools`, or in a message's.",
    ),
    Signature(
        "broken_history",
        Outcome.REJECTED,
        r"Assistant tool call function\.arguments must be|function_call arguments must be a valid JSON",
        "an earlier call in the request has arguments that are not a JSON object",
        Blame.HARNESS,
        "Drop or repair the broken call in the history: every retry that holds it fails again.",
    ),
    Signature(
        "unpaired_result",
        Outcome.REJECTED,
        r"have no tool message answering them|does not match an unanswered tool call"
        r"|A tool message must follow an assistant message with tool_calls",
        "the calls and results in the history do not pair up",
        Blame.HARNESS,
        "Follow each call with one `tool` message that has the call's id as its `tool_call_id`.",
    ),
    Signature(
        "no_grammar",
        Outcome.REJECTED,
        r"is launched with --grammar-backend none",
        "the request needs a grammar, and it was started without them",
        Blame.STACK,
        "Start SGLang with `--grammar-backend xgrammar`.",
    ),
    Signature(
        "grammar",
        Outcome.REJECTED,
        r"Failed to compile (?:json|structural_tag|ebnf|regex) grammar|Grammar preprocessing timed out",
        "it could not turn a schema into a grammar",
        fix="Simplify the schema, or send `tool_choice` as `auto` and no tool as `strict`.",
    ),
    Signature(
        "no_store",
        Outcome.REJECTED,
        r"Stateful Responses require --enable-response-store",
        "it was started without a store for responses",
        Blame.STACK,
        "Start SGLang with `--enable-response-store`, or have the harness send the whole history.",
    ),
    Signature(
        "queue_full",
        Outcome.SERVER_ERROR,
        r"The request queue is full\.",
        "its queue was full",
        Blame.STACK,
        "Send fewer requests at once, or start SGLang with a larger `--max-queued-requests`.",
        identifies=False,
    ),
)
