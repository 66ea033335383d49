"""Ollama's errors, with those that it passes on from the llama-server inside it."""

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.stacks.base import Signature
from toolglass_adapters.stacks.ollama_completions import DROPPED_MARKERS

LARGER_CONTEXT = "Raise the context with `OLLAMA_CONTEXT_LENGTH`, or `PARAMETER num_ctx` in a Modelfile."
CHECK_PARSER = "Check that the Modelfile's `PARSER` and `TEMPLATE` belong to this model, and upgrade Ollama."

SIGNATURES = (
    Signature(
        "call_parser",
        Outcome.SERVER_PARSE_FAILURE,
        r"error parsing tool call|llama-server returned invalid tool call arguments",
        "its parser could not read the model's call",
        fix=CHECK_PARSER,
    ),
    Signature(
        "built_in_parser",
        Outcome.SERVER_PARSE_FAILURE,
        r"incomplete GLM tool call|mismatched arg_key and arg_value counts|empty function name"
        r"|failed to parse [\w. ]{1,30} tool call(?! arguments)",
        "its parser could not read the model's call",
        fix=CHECK_PARSER,
        needs="server_fault",
    ),
    Signature(
        "model_parser",
        Outcome.SERVER_PARSE_FAILURE,
        r"XML syntax error on line|failed to parse (?:XML|JSON): |expected element type <"
        r"|\btool ['\"][^'\"]{1,200}['\"] not found(?! in)|^(?:unexpected )?EOF$"
        r"|^invalid character '.{1,8}' (?:looking for|after|in) |^unexpected end of JSON input$",
        "its parser could not read the model's output",
        fix=CHECK_PARSER,
        identifies=False,
        needs="server_fault",
    ),
    Signature(
        "no_tool_template",
        Outcome.GATED,
        r"(?:[\w.\-]/[\w.\-]{1,99}/\S{1,200}|:[\w.\-]{1,80}\"?) does not support tools",
        "the model's template has no tool support",
        Blame.STACK,
        "No flag lifts this gate. Use a tag that has the `tools` capability (see `ollama show`), or "
        "give the model a Modelfile `TEMPLATE` that uses `.Tools`.",
    ),
    Signature(
        "no_capability",
        Outcome.REJECTED,
        r"does not support (?:thinking|chat)",
        "the model lacks a capability that the request asks for, other than tools",
        Blame.HARNESS,
        "Remove that option from the request, or use a model that has the capability.",
    ),
    Signature(
        "unknown_model",
        Outcome.REJECTED,
        r"model ['\"][^'\"]{1,200}['\"] not found",
        "it has no model of that name",
        Blame.HARNESS,
        "Check the name against `ollama list`, or fetch the model with `ollama pull`.",
    ),
    Signature(
        "context",
        Outcome.REJECTED,
        r"prompt is longer than the context length|input length exceeds the context length",
        "the prompt does not fit the context",
        Blame.STACK,
        LARGER_CONTEXT,
    ),
    Signature(
        "emptied_context",
        Outcome.REJECTED,
        r"new sequence: no input provided",
        "nothing was left of the prompt, as happens when the messages do not fit the context",
        Blame.STACK,
        LARGER_CONTEXT,
    ),
    Signature(
        "dropped_markers",
        Outcome.SERVER_ERROR,
        DROPPED_MARKERS,
        "the model's markers are control tokens, which the endpoint that `raw` needs leaves out",
        Blame.STACK,
        "Use the channel `auto` or `text` with this model, and not `raw`.",
    ),
    Signature(
        "model_context",
        Outcome.REJECTED,
        r"input length \(\d+ tokens\) exceeds the model's maximum context length",
        "the prompt is longer than the model can take",
        Blame.HARNESS,
        "That is the model's own limit, so shorten the history, or use another model.",
    ),
    Signature(
        "full_context",
        Outcome.SERVER_ERROR,
        r"llama-server \w+ error.{0,80}Context size has been exceeded",
        "the context filled up during the reply",
        Blame.STACK,
        f"{LARGER_CONTEXT} Or lower `OLLAMA_NUM_PARALLEL`.",
    ),
    Signature(
        "logprobs",
        Outcome.REJECTED,
        r"llama-server \w+ error.{0,80}logprobs is not supported with tools",
        "it gives no `logprobs` with tools for this model, streamed or not",
        Blame.STACK,
        "Send no `logprobs` with tools. `toolglass explain` shows the raw output without them.",
    ),
    Signature(
        "no_user_query",
        Outcome.REJECTED,
        r"no user query found in messages",
        "the template found no user message, which a full context can push out",
        fix=LARGER_CONTEXT,
        identifies=False,
    ),
    Signature(
        "broken_history",
        Outcome.REJECTED,
        r"invalid tool call arguments",
        "an earlier call in the request has arguments that are not JSON",
        Blame.HARNESS,
        "Drop or repair the broken call in the history: every retry that holds it fails again.",
        identifies=False,
        needs="earlier_calls",
    ),
    Signature(
        "runner_stopped",
        Outcome.SERVER_ERROR,
        r"model runner has unexpectedly stopped|llama runner process has terminated"
        r"|model requires more system memory|an error was encountered while running the model"
        r"|llama-server (?:process has terminated|process no longer running|reported out-of-memory)"
        r"|mlx runner (?:failed|exited unexpectedly)",
        "its model runner stopped",
        Blame.STACK,
        "Read Ollama's server log. Too little memory is the usual cause.",
    ),
    Signature(
        "no_jinja",
        Outcome.GATED,
        r'\{"error":\{"code":\d+,"message":"(?:tools|tool_choice) param requires --jinja flag',
        "the model shares its runner with another that was made from the same file, and has a Modelfile "
        "template",
        Blame.STACK,
        "Unload that other model: `ollama ps` lists it, and `ollama stop NAME` unloads it.",
    ),
    Signature(
        "web_search",
        Outcome.SERVER_ERROR,
        r"cloud is disabled: web search|^web search (?:request failed|returned status)"
        r"|failed to sign web search request",
        "the model called its built-in web search, which needs Ollama's cloud and did not work",
        Blame.STACK,
        "Turn off the harness's web search, or run `ollama signin` and leave `OLLAMA_NO_CLOUD` unset.",
    ),
)
